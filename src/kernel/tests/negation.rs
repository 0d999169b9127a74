//! No shader negates a long chain of integer arithmetic, because FXC then drops all its barriers in silence.
//!
//! `scripts/dx12/negation.hlsl` shows the fault. FXC moves a minus sign into the terms of a sum or the factors of a
//! product, and goes wrong where it has to follow eight left operands in a row. It does so after inlining, and sees
//! through variables, memory, casts, and branches, selections and shifts that constants decide. Any other operation
//! ends the chain, so `subtract(a, b)` of `lib/u64.wgsl` is safe where `a - b` is not.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use naga::valid::{Capabilities, FunctionInfo, ModuleInfo, ValidationFlags, Validator};
use naga::{BinaryOperator, Block, Expression, Function, GlobalVariable, Handle, Module, ScalarKind, Statement};
use naga::{UnaryOperator, compact::KeepUnused};

use super::families::{accelerated, highest_rank_plans, kernels_in};
use super::module::{Shader, blocks_in, check_all, check_each};
use crate::kernel::Features;

const FAULTY_CHAIN: u32 = 8;

/// Stands for an index that is chosen at run time.
const ANY_PART: u32 = u32::MAX;

/// What FXC can know of a scalar. Where that is in doubt, it is the most.
#[derive(Clone, Copy, Default)]
struct Chain {
    /// The sums, differences and products met by following left operands from here.
    leftmost: u32,
    /// The longest such chain that a minus sign would reach from here.
    longest: u32,
    may_be_constant: bool,
    may_vary: bool,
}

impl Chain {
    const CONSTANT: Self = Self { leftmost: 0, longest: 0, may_be_constant: true, may_vary: false };
    const VARYING: Self = Self { leftmost: 0, longest: 0, may_be_constant: false, may_vary: true };

    /// The result of an operation that ends the chains of its operands.
    fn ending(operands: &[Self]) -> Self {
        let may_be_constant = operands.iter().all(|operand| operand.may_be_constant);
        Self { may_be_constant, may_vary: operands.iter().any(|operand| operand.may_vary), ..Self::default() }
    }

    /// The result of a sum, a difference or a product. Those of constants are worked out at once.
    fn extending(left: Self, right: Self) -> Self {
        let result = Self::ending(&[left, right]);
        let leftmost = if result.may_vary { left.leftmost + 1 } else { 0 };
        Self { leftmost, longest: leftmost.max(left.longest).max(right.longest), ..result }
    }

    fn or(self, other: Self) -> Self {
        Self {
            leftmost: self.leftmost.max(other.leftmost),
            longest: self.longest.max(other.longest),
            may_be_constant: self.may_be_constant || other.may_be_constant,
            may_vary: self.may_vary || other.may_vary,
        }
    }
}

/// The chains of a scalar, vector, array or struct.
#[derive(Clone, Default)]
struct Value {
    parts: BTreeMap<u32, Value>,
    /// That of a scalar, or one that any part may have.
    rest: Chain,
}

impl Value {
    fn of(rest: Chain) -> Self {
        Self { parts: BTreeMap::new(), rest }
    }

    fn of_parts(parts: impl IntoIterator<Item = (u32, Self)>) -> Self {
        Self { parts: BTreeMap::from_iter(parts), rest: Chain::default() }
    }

    fn part(&self, index: u32) -> Self {
        let mut part = Self::of(self.rest);
        let candidates = self.parts.iter().filter(|&(&at, _)| at == index || at == ANY_PART || index == ANY_PART);
        candidates.for_each(|(_, candidate)| part.merge(candidate));
        part
    }

    fn worst(&self) -> Chain {
        self.parts.values().map(Self::worst).fold(self.rest, Chain::or)
    }

    fn merge(&mut self, other: &Self) {
        for (&index, part) in &other.parts {
            self.parts.entry(index).or_default().merge(part);
        }
        self.rest = self.rest.or(other.rest);
    }
}

/// Walks a shader with every call inlined. A variable is taken to hold anything that has been stored in it so far.
struct Walk<'a> {
    module: &'a Module,
    info: &'a ModuleInfo,
    memory: HashMap<Handle<GlobalVariable>, Value>,
    /// The functions that negate a chain of the faulty length.
    faults: BTreeSet<String>,
}

struct Call<'a> {
    function: &'a Function,
    info: &'a FunctionInfo,
    arguments: Vec<Value>,
    /// Of the expressions so far, and of local variables.
    values: HashMap<Handle<Expression>, Value>,
    result: Value,
}

impl<'a> Walk<'a> {
    fn call(&mut self, function: &'a Function, info: &'a FunctionInfo, arguments: Vec<Value>) -> Value {
        let mut call = Call { function, info, arguments, values: HashMap::new(), result: Value::default() };
        self.block(&mut call, &function.body);
        call.result
    }

    fn block(&mut self, call: &mut Call<'a>, block: &Block) {
        for statement in block {
            match *statement {
                Statement::Emit(ref range) => {
                    for handle in range.clone() {
                        if self.negates_long_chain(call, handle) {
                            self.faults.extend(call.function.name.clone());
                        }
                        let value = self.evaluate(call, handle);
                        call.values.insert(handle, value);
                    }
                }
                Statement::Store { pointer, value } => {
                    let value = self.value(call, value);
                    self.store(call, pointer, value);
                }
                Statement::Call { function, ref arguments, result } => {
                    let arguments = arguments.iter().map(|&argument| self.value(call, argument)).collect();
                    let value = self.call(&self.module.functions[function], &self.info[function], arguments);
                    call.values.extend(result.map(|result| (result, value)));
                }
                Statement::Return { value: Some(value) } => {
                    let value = self.value(call, value);
                    call.result.merge(&value);
                }
                _ => blocks_in(statement).into_iter().for_each(|inner| self.block(call, inner)),
            }
        }
    }

    fn store(&mut self, call: &mut Call, pointer: Handle<Expression>, value: Value) {
        match call.function.expressions[pointer] {
            Expression::AccessIndex { base, index } => self.store(call, base, Value::of_parts([(index, value)])),
            Expression::Access { base, .. } => self.store(call, base, Value::of_parts([(ANY_PART, value)])),
            Expression::GlobalVariable(name) => {
                self.memory.entry(name).or_insert(Value::of(Chain::VARYING)).merge(&value)
            }
            _ => call.values.entry(pointer).or_insert(Value::of(Chain::CONSTANT)).merge(&value),
        }
    }

    /// What an expression gave, or what it points to now.
    fn value(&self, call: &Call, handle: Handle<Expression>) -> Value {
        match call.function.expressions[handle] {
            Expression::AccessIndex { base, index } => self.value(call, base).part(index),
            Expression::Access { base, .. } => self.value(call, base).part(ANY_PART),
            Expression::FunctionArgument(at) => call.arguments[at as usize].clone(),
            Expression::GlobalVariable(name) => self.memory.get(&name).cloned().unwrap_or(Value::of(Chain::VARYING)),
            Expression::AtomicResult { .. } => Value::of(Chain::VARYING),
            _ => call.values.get(&handle).cloned().unwrap_or(Value::of(Chain::CONSTANT)),
        }
    }

    fn negates_long_chain(&self, call: &Call, handle: Handle<Expression>) -> bool {
        match call.function.expressions[handle] {
            Expression::Binary { op: BinaryOperator::Subtract, right: negated, .. }
            | Expression::Unary { op: UnaryOperator::Negate, expr: negated } => {
                self.value(call, negated).worst().longest >= FAULTY_CHAIN
            }
            _ => false,
        }
    }

    fn evaluate(&self, call: &Call, handle: Handle<Expression>) -> Value {
        let kind = call.info[handle].ty.inner_with(&self.module.types).scalar_kind();
        let integer = matches!(kind, Some(ScalarKind::Uint | ScalarKind::Sint));
        let chain = |operand| self.value(call, operand).worst();
        match call.function.expressions[handle] {
            Expression::Binary { op, left, right } => {
                let may_be_zero =
                    !matches!(call.function.expressions[right], Expression::Literal(naga::Literal::U32(1..)));
                let (left, right) = (chain(left), chain(right));
                match op {
                    BinaryOperator::Add | BinaryOperator::Subtract | BinaryOperator::Multiply if integer => {
                        Value::of(Chain::extending(left, right))
                    }
                    BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight if right.may_be_constant && may_be_zero => {
                        Value::of(left.or(Chain::ending(&[left, right])))
                    }
                    _ => Value::of(Chain::ending(&[left, right])),
                }
            }
            Expression::Select { condition, accept, reject } if chain(condition).may_be_constant => {
                let either = chain(accept).or(chain(reject));
                Value::of(either.or(Chain::ending(&[either, chain(condition)])))
            }
            Expression::Compose { ref components, .. } => {
                let parts = components.iter().map(|&component| self.value(call, component));
                let value = Value::of_parts((0..).zip(parts));
                // A vector that is made of shorter vectors has more parts than components.
                let is_vector = kind.is_some();
                if is_vector && value.parts.values().any(|part| !part.parts.is_empty()) {
                    Value::of(value.worst())
                } else {
                    value
                }
            }
            Expression::Load { pointer: same }
            | Expression::As { expr: same, .. }
            | Expression::Unary { op: UnaryOperator::Negate, expr: same } => self.value(call, same),
            Expression::Splat { value, .. } | Expression::Swizzle { vector: value, .. } => Value::of(chain(value)),
            Expression::Unary { expr: operand, .. } | Expression::Relational { argument: operand, .. } => {
                Value::of(Chain::ending(&[chain(operand)]))
            }
            Expression::Math { arg, arg1, arg2, .. } => {
                Value::of(Chain::ending(&[arg, arg1.unwrap_or(arg), arg2.unwrap_or(arg)].map(chain)))
            }
            _ => Value::of(Chain::VARYING),
        }
    }
}

fn faults(module: &Module, info: &ModuleInfo) -> Vec<String> {
    let main = &module.entry_points[0].function;
    let mut walk = Walk { module, info, memory: HashMap::new(), faults: BTreeSet::new() };
    walk.call(main, info.get_entry_point(0), vec![Value::of(Chain::VARYING); main.arguments.len()]);
    Vec::from_iter(walk.faults)
}

#[test]
fn no_family_negates_a_long_chain() {
    check_all(|shader| faults(&shader.module, &shader.info));
}

/// The chains that make an offset grow with the number of dimensions.
#[test]
fn no_kernel_of_the_highest_rank_negates_a_long_chain() {
    let target = accelerated(Features::default());
    let kernels = HashSet::<_>::from_iter(kernels_in(highest_rank_plans(&target)));
    let shaders = kernels.into_iter().map(|kernel| Shader::new(kernel, &target, KeepUnused::No));
    check_each(&Vec::from_iter(shaders), |shader| faults(&shader.module, &shader.info));
}

/// Each verdict is what FXC 10.0.22621 does with the same code in HLSL.
#[test]
fn the_chains_that_fxc_gets_wrong_are_found() {
    let bodies = [
        ("let x = a - (a + b + b + b + b + b + b + b);", false),
        ("let x = a - (a + b + b + b + b + b + b + b + b);", true),
        ("let x = a - (b + (b + (b + (b + (b + (b + (b + (b + (b + a)))))))));", false),
        ("let x = a - (b + eight(a, b));", true),
        ("let x = a - ((((a * 3u + b) * 3u + b) * 3u + b) * 3u + b);", true),
        ("let x = -i32(eight(a, b));", true),
        ("let x = eight(a, b) - a;", false),
        ("let x = a + ~eight(a, b) + 1u;", false),
        ("let x = a - (eight(a, b) >> 0u);", true),
        ("let x = a - (eight(a, b) >> 1u);", false),
        ("let x = a - select(b, eight(a, b), a > b);", false),
        ("var pair = vec2(a, b); pair.y = eight(a, b); let x = a - pair.y;", true),
        ("var pair = vec2(a, b); pair.y = eight(a, b); let x = a - pair.x;", false),
        ("cells[a] = eight(a, b); let x = a - cells[a];", true),
    ];
    for (body, faulty) in bodies {
        let source = format!(
            "var<workgroup> cells: array<u32, 4>;
            fn eight(a: u32, b: u32) -> u32 {{ return a + b + b + b + b + b + b + b + b; }}
            @compute @workgroup_size(4)
            fn main(@builtin(workgroup_id) id: vec3<u32>) {{ let a = id.x; let b = id.y; {body} }}"
        );
        let module = naga::front::wgsl::parse_str(&source).unwrap();
        let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
        assert_eq!(faults(&module, &info) == ["main"], faulty, "{body}");
    }
}
