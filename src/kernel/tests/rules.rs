//! What naga accepts, but some device gets wrong or some compiler refuses.

use naga::valid::FunctionInfo;
use naga::{AddressSpace, AtomicFunction, BinaryOperator, Expression, Function, Handle, Literal, MathFunction};
use naga::{LocalVariable, Module, ScalarKind, Span, Statement, Type, TypeInner};

use super::module::{Shader, check_all, statements};
use crate::kernel::Kind;

/// One function of a shader.
#[derive(Clone, Copy)]
struct Scope<'a> {
    shader: &'a Shader,
    function: &'a Function,
    info: &'a FunctionInfo,
}

impl<'a> Scope<'a> {
    fn all(shader: &'a Shader) -> impl Iterator<Item = Self> {
        shader.functions().map(move |(function, info)| Self { shader, function, info })
    }

    fn type_of(self, value: Handle<Expression>) -> &'a TypeInner {
        self.info[value].ty.inner_with(&self.shader.module.types)
    }

    fn is_float(self, value: Handle<Expression>) -> bool {
        self.type_of(value).scalar_kind() == Some(ScalarKind::Float)
    }

    /// The most that an unsigned word can be, as far as its expression and the callers of its function show.
    fn bound(self, value: Handle<Expression>) -> u32 {
        let literal = |expression: &Expression| match *expression {
            Expression::Literal(Literal::U32(value)) => value,
            Expression::ZeroValue(_) => 0,
            _ => u32::MAX,
        };
        let module = &self.shader.module;
        match self.function.expressions[value] {
            Expression::Constant(name) => literal(&module.global_expressions[module.constants[name].init]),
            Expression::Binary { op, left, right } => match op {
                BinaryOperator::And => self.bound(left).min(self.bound(right)),
                BinaryOperator::Modulo => self.bound(right).saturating_sub(1),
                BinaryOperator::Multiply => self.bound(left).saturating_mul(self.bound(right)),
                _ => u32::MAX,
            },
            Expression::Math { fun: naga::MathFunction::Min, arg, arg1: Some(other), .. } => {
                self.bound(arg).min(self.bound(other))
            }
            Expression::FunctionArgument(at) => {
                let given = |caller: Self| {
                    statements(&caller.function.body).into_iter().filter_map(move |statement| match statement {
                        Statement::Call { function, arguments, .. }
                            if module.functions[*function].name == self.function.name =>
                        {
                            Some(caller.bound(arguments[at as usize]))
                        }
                        _ => None,
                    })
                };
                Self::all(self.shader).flat_map(given).max().unwrap_or(u32::MAX)
            }
            ref other => literal(other),
        }
    }
}

/// The local variable that `pointer` points into.
fn variable(function: &Function, pointer: Handle<Expression>) -> Option<Handle<LocalVariable>> {
    match function.expressions[pointer] {
        Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => variable(function, base),
        Expression::LocalVariable(name) => Some(name),
        _ => None,
    }
}

/// Fails with the names of the functions that are `faulty`.
fn no_function(faulty: impl Fn(Scope) -> bool + Sync) {
    check_all(|shader| Scope::all(shader).filter(|&it| faulty(it)).flat_map(|it| it.function.name.clone()).collect());
}

fn no_expression(faulty: impl Fn(Scope, &Expression) -> bool + Sync) {
    no_function(|scope| scope.function.expressions.iter().any(|(_, expression)| faulty(scope, expression)));
}

fn no_statement(faulty: impl Fn(Scope, &Statement) -> bool + Sync) {
    no_function(|scope| statements(&scope.function.body).into_iter().any(|statement| faulty(scope, statement)));
}

#[test]
fn workgroups_and_bindings_fit_the_device() {
    check_all(|Shader { module, target, .. }| {
        let globals = || module.global_variables.iter().map(|(_, global)| global);
        // Metal and WebGPU round each variable up.
        let bytes = |global: &naga::GlobalVariable| module.types[global.ty].inner.size(module.to_ctx());
        let shared =
            globals().filter(|it| it.space == AddressSpace::WorkGroup).map(|it| bytes(it).next_multiple_of(16));
        let storage = globals().filter(|it| matches!(it.space, AddressSpace::Storage { .. })).count() as u32;
        let amounts = [
            ("bytes of workgroup memory", shared.sum(), target.workgroup_bytes),
            ("storage bindings", storage, target.storage_bindings),
            ("invocations", module.entry_points[0].workgroup_size.iter().product(), target.largest_workgroup),
        ];
        amounts.iter().filter(|(_, used, limit)| used > limit).map(|(what, used, _)| format!("{used} {what}")).collect()
    });
}

/// The planner sizes scratch and workgroup memory by it.
#[test]
fn the_size_of_a_state_is_exact() {
    check_all(|shader| {
        let Shader { module, kernel, .. } = &shader.whole();
        let states = module.types.iter().filter(|(_, it)| it.name.as_deref() == Some("State"));
        let sizes = Vec::from_iter(states.map(|(_, it)| u64::from(it.inner.size(module.to_ctx()))));
        let with_state = kernel.operator.iter().filter(|operator| operator.kind != Kind::Map);
        let expected = Vec::from_iter(with_state.map(|operator| operator.state_bytes()));
        Vec::from_iter((sizes != expected).then(|| format!("{sizes:?} for {:?}", kernel.operator)))
    });
}

/// With a NaN operand, `!=` is false on Vulkan and true elsewhere.
#[test]
fn floats_are_not_tested_for_inequality() {
    no_expression(
        |scope, it| matches!(*it, Expression::Binary { op: BinaryOperator::NotEqual, left, .. } if scope.is_float(left)),
    );
}

/// Fast-math may do anything to a NaN, an infinity, a subnormal or the sign of a zero.
#[test]
fn copies_counts_and_selections_compare_no_floats() {
    no_expression(|scope, expression| {
        let operand = match *expression {
            // Half-precision subnormals are decoded by an exact product.
            Expression::Binary { op, left, .. } if op != BinaryOperator::Multiply => left,
            Expression::Math { arg, fun, .. } if fun != MathFunction::Pack2x16float => arg,
            _ => return false,
        };
        let operator = scope.shader.kernel.operator.as_ref();
        operator.is_none_or(|it| it.accumulator().is_none() && it.kind != Kind::HalfMax) && scope.is_float(operand)
    });
}

/// Fast-math deletes a test for NaN or infinity if it sees that the bits are those of a result.
#[test]
fn the_bits_of_a_result_are_hidden_from_fast_math() {
    no_expression(|scope, expression| match *expression {
        Expression::As { expr, convert: None, .. } if scope.is_float(expr) => {
            let of_integer = matches!(scope.function.expressions[expr], Expression::As { convert: Some(_), .. });
            let hides_or_decodes = ["real_bits", "f32_from_f16"].contains(&scope.function.name.as_deref().unwrap());
            !(of_integer || hides_or_decodes || scope.shader.target.features.strict_math)
        }
        _ => false,
    });
}

/// Vulkan promises them only the precision of f32, so they go through the functions that refine them.
#[test]
fn f64_is_divided_and_rooted_in_one_place() {
    no_expression(|scope, expression| match *expression {
        Expression::Binary { op: BinaryOperator::Divide, left: operand, .. }
        | Expression::Math { fun: MathFunction::Sqrt, arg: operand, .. } => {
            scope.type_of(operand).scalar() == Some(naga::Scalar::F64)
                && !["real_divide", "real_root"].contains(&scope.function.name.as_deref().unwrap())
        }
        _ => false,
    });
}

/// WGSL takes a count modulo the width, but in SPIR-V a larger one is undefined.
#[test]
fn shift_counts_are_below_the_width() {
    // Their counts are parameters from the planner, or are clamped by the caller.
    const BOUNDED_ELSEWHERE: [&str; 4] = ["divide", "digit_of", "floor_of", "round_off"];
    no_expression(|scope, expression| match *expression {
        Expression::Binary { op: BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight, left, right } => {
            scope.bound(right) >= 8 * u32::from(scope.type_of(left).scalar_width().unwrap())
                && !BOUNDED_ELSEWHERE.contains(&scope.function.name.as_deref().unwrap())
        }
        _ => false,
    });
}

/// FXC cannot store to a component that is chosen at run time, nor look far into a constant table.
#[test]
fn only_memory_is_indexed_at_run_time_for_a_store_or_a_table() {
    fn chosen_at_run_time(scope: Scope, pointer: Handle<Expression>) -> bool {
        match scope.function.expressions[pointer] {
            Expression::Access { base, .. } => match *scope.type_of(base) {
                TypeInner::Pointer { space: AddressSpace::Storage { .. } | AddressSpace::WorkGroup, base } => {
                    !matches!(scope.shader.module.types[base].inner, TypeInner::Array { .. })
                }
                _ => true,
            },
            Expression::AccessIndex { base, .. } => chosen_at_run_time(scope, base),
            _ => false,
        }
    }
    no_statement(|scope, it| matches!(*it, Statement::Store { pointer, .. } if chosen_at_run_time(scope, pointer)));
    no_expression(
        |scope, it| matches!(*it, Expression::Access { base, .. } if matches!(scope.function.expressions[base], Expression::Constant(_))),
    );
}

/// FXC takes `valid = valid & test` in a loop to leave `valid` as it was. `scripts/dx12/carried_and.hlsl` shows that.
#[test]
fn no_bool_is_carried_round_a_loop() {
    fn holds_bool(module: &Module, ty: Handle<Type>) -> bool {
        match module.types[ty].inner {
            TypeInner::Array { base, .. } => holds_bool(module, base),
            TypeInner::Struct { ref members, .. } => members.iter().any(|member| holds_bool(module, member.ty)),
            ref other => other.scalar_kind() == Some(ScalarKind::Bool),
        }
    }
    no_statement(|Scope { shader, function, .. }, statement| {
        let Statement::Loop { body, continuing, .. } = statement else { return false };
        let body_span = Span::total_span(body.span_iter().map(|(_, span)| *span));
        let stored = [body, continuing].into_iter().flat_map(statements).filter_map(|statement| match *statement {
            Statement::Store { pointer, .. } => variable(function, pointer),
            _ => None,
        });
        // The variables without a name are naga's own, for `&&` and `||`.
        stored.filter(|&name| function.local_variables[name].name.is_some()).any(|name| {
            let declared_outside =
                Span::total_span([body_span, function.local_variables.get_span(name)].into_iter()) != body_span;
            declared_outside && holds_bool(&shader.module, function.local_variables[name].ty)
        })
    });
}

/// vkd3d gives all parts of a variable the same value if a loop moves them along.
#[test]
fn no_loop_rotates_a_variable() {
    no_statement(|Scope { function, .. }, statement| {
        let Statement::Loop { body, .. } = statement else { return false };
        statements(body).into_iter().any(|statement| {
            let Statement::Store { pointer: target, value } = *statement else { return false };
            let Expression::Compose { ref components, .. } = function.expressions[value] else { return false };
            components.iter().any(|&part| match function.expressions[part] {
                Expression::Load { pointer } => {
                    variable(function, pointer).is_some_and(|it| Some(it) == variable(function, target))
                }
                _ => false,
            })
        })
    });
}

/// The fault of the carried `bool` also strikes a word that starts as 1.
#[test]
fn no_word_is_masked_by_a_bool() {
    no_expression(|scope, expression| {
        let of_bool = |value: Handle<Expression>| matches!(scope.function.expressions[value], Expression::As { expr, .. } if scope.type_of(expr).scalar_kind() == Some(ScalarKind::Bool));
        matches!(*expression, Expression::Binary { op: BinaryOperator::And, left, right } if of_bool(left) || of_bool(right))
    });
}

/// naga writes an HLSL function for the zero of each type, and gives the same name to those of two aliases.
#[test]
fn no_type_has_a_zero_under_two_names() {
    check_all(|shader| {
        let shader = shader.whole();
        let zeros =
            shader.functions().flat_map(|(function, _)| function.expressions.iter()).filter_map(|(_, it)| match *it {
                Expression::ZeroValue(ty) => Some(&shader.module.types[ty]),
                _ => None,
            });
        let zeros = Vec::from_iter(zeros.filter(|ty| !matches!(ty.inner, TypeInner::Struct { .. })));
        let twice = zeros.iter().filter(|a| zeros.iter().any(|b| a.inner == b.inner && a.name != b.name));
        twice.map(|ty| format!("{:?}", ty.name)).collect()
    });
}

/// The same holds for the constructors of arrays whose elements differ only by an alias.
#[test]
fn no_array_is_made_under_two_names() {
    check_all(|shader| {
        let shader = shader.whole();
        let types = &shader.module.types;
        let expressions = shader.functions().flat_map(|(function, _)| function.expressions.iter());
        let made = Vec::from_iter(expressions.filter_map(|(_, it)| match *it {
            Expression::Compose { ty, .. } | Expression::ZeroValue(ty) => Some(ty),
            _ => None,
        }));
        let arrays = made.iter().filter(|&&ty| matches!(types[ty].inner, TypeInner::Array { .. }));
        let twice = arrays.filter(|&&a| made.iter().any(|&b| a != b && are_alike(types, a, b)));
        twice.map(|&ty| format!("{:?}", types[ty].inner)).collect()
    });
}

/// Whether two types are the same but for aliases.
fn are_alike(types: &naga::UniqueArena<naga::Type>, a: Handle<naga::Type>, b: Handle<naga::Type>) -> bool {
    match (&types[a].inner, &types[b].inner) {
        (TypeInner::Array { base: a, size: m, .. }, TypeInner::Array { base: b, size: n, .. }) => {
            m == n && are_alike(types, *a, *b)
        }
        (TypeInner::Struct { .. }, _) => a == b,
        (a, b) => a == b,
    }
}

/// No API promises that another workgroup makes progress, so there are no locks and no retries.
#[test]
fn no_invocation_waits_for_another_workgroup() {
    no_statement(|_, statement| match *statement {
        Statement::Atomic { fun: AtomicFunction::Exchange { compare }, .. } => compare.is_some(),
        Statement::ControlBarrier(memory) | Statement::MemoryBarrier(memory) => memory != naga::Barrier::WORK_GROUP,
        _ => false,
    });
}
