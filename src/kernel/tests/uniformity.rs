//! All invocations of a workgroup must reach each barrier, which naga does not check.
//!
//! This is stricter than WGSL, for the sake of FXC: a branch around a barrier may depend on no memory that can be written.

use std::collections::HashSet;
use std::sync::Arc;

use naga::compact::KeepUnused;
use naga::{AddressSpace, Binding, Block, BuiltIn, Expression, Function, Handle, Module, Statement, StorageAccess};

use super::module::{Shader, check_all, statements};

/// Follows, through one call, what can differ between the invocations of a workgroup.
struct Call<'a> {
    module: &'a Module,
    function: &'a Function,
    varying_arguments: Vec<bool>,
    /// Local variables and results of calls.
    varying: HashSet<Handle<Expression>>,
    /// Some invocations have left the function.
    returned: bool,
    /// Some have left the innermost loop, or this round of it.
    left_loop: bool,
    faults: HashSet<String>,
}

impl<'a> Call<'a> {
    fn follow(module: &'a Module, function: &'a Function, varying_arguments: Vec<bool>, divergent: bool) -> Self {
        let (varying, faults) = Default::default();
        let mut call = Self { module, function, varying_arguments, varying, returned: false, left_loop: false, faults };
        call.block(&function.body, divergent);
        call
    }

    fn varies(&self, value: Handle<Expression>) -> bool {
        let any = |values: &[Handle<Expression>]| values.iter().any(|&value| self.varies(value));
        match self.function.expressions[value] {
            Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_) => false,
            Expression::WorkGroupUniformLoadResult { .. } => false,
            Expression::FunctionArgument(at) => self.varying_arguments[at as usize],
            Expression::GlobalVariable(name) => is_written(self.module.global_variables[name].space),
            Expression::LocalVariable(_) | Expression::CallResult(_) => self.varying.contains(&value),
            Expression::Compose { ref components, .. } => any(components),
            Expression::Access { base: left, index: right } | Expression::Binary { left, right, .. } => {
                any(&[left, right])
            }
            Expression::AccessIndex { base: value, .. }
            | Expression::Splat { value, .. }
            | Expression::Swizzle { vector: value, .. }
            | Expression::Load { pointer: value }
            | Expression::Unary { expr: value, .. }
            | Expression::Relational { argument: value, .. }
            | Expression::As { expr: value, .. } => self.varies(value),
            Expression::Select { condition, accept, reject } => any(&[condition, accept, reject]),
            Expression::Math { arg, arg1, arg2, .. } => any(&[arg, arg1.unwrap_or(arg), arg2.unwrap_or(arg)]),
            _ => true,
        }
    }

    fn block(&mut self, block: &Block, divergent: bool) {
        for statement in block {
            self.statement(statement, divergent || self.returned || self.left_loop);
        }
    }

    fn statement(&mut self, statement: &Statement, divergent: bool) {
        match *statement {
            Statement::Block(ref block) => self.block(block, divergent),
            Statement::If { condition, ref accept, ref reject } => {
                let divergent = divergent || self.varies(condition);
                [accept, reject].into_iter().for_each(|branch| self.block(branch, divergent));
            }
            Statement::Loop { ref body, ref continuing, break_if } => {
                let outer = std::mem::take(&mut self.left_loop);
                // Each round can hand something varying to the next.
                let mut before = None;
                while before.replace((self.varying.len(), self.returned, self.left_loop))
                    != Some((self.varying.len(), self.returned, self.left_loop))
                {
                    [body, continuing].into_iter().for_each(|part| self.block(part, divergent));
                    self.left_loop |= break_if.is_some_and(|condition| self.varies(condition));
                }
                self.left_loop = outer;
            }
            Statement::Break | Statement::Continue => self.left_loop |= divergent,
            Statement::Return { .. } => self.returned |= divergent,
            _ if divergent && is_barrier(statement) => self.faults.extend(self.function.name.clone()),
            Statement::Store { mut pointer, value } if divergent || self.varies(value) || self.varies(pointer) => {
                while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } =
                    self.function.expressions[pointer]
                {
                    pointer = base;
                }
                self.varying.insert(pointer);
            }
            Statement::Call { function, ref arguments, result } => {
                let callee = &self.module.functions[function];
                let arguments = Vec::from_iter(arguments.iter().map(|&argument| self.varies(argument)));
                if !returns_uniform_load(callee)
                    && (arguments.contains(&true) || reaches(self.module, callee, &uses_memory))
                {
                    self.varying.extend(result);
                }
                if reaches(self.module, callee, &|_, function| has_barrier(function)) {
                    self.faults.extend(Self::follow(self.module, callee, arguments, divergent).faults);
                }
            }
            Statement::Switch { .. } => self.faults.extend(["a switch, which is not followed".into()]),
            _ => {}
        }
    }
}

/// Whether `function`, or any that it calls, passes `test`.
fn reaches(module: &Module, function: &Function, test: &impl Fn(&Module, &Function) -> bool) -> bool {
    let callees = statements(&function.body).into_iter().filter_map(|statement| match *statement {
        Statement::Call { function, .. } => Some(function),
        _ => None,
    });
    test(module, function)
        || HashSet::<_>::from_iter(callees).into_iter().any(|it| reaches(module, &module.functions[it], test))
}

fn is_written(space: AddressSpace) -> bool {
    ![AddressSpace::Uniform, AddressSpace::Storage { access: StorageAccess::LOAD }].contains(&space)
}

fn uses_memory(module: &Module, function: &Function) -> bool {
    function.expressions.iter().any(
        |(_, it)| matches!(*it, Expression::GlobalVariable(name) if is_written(module.global_variables[name].space)),
    )
}

fn has_barrier(function: &Function) -> bool {
    statements(&function.body).iter().any(|statement| is_barrier(statement))
}

fn is_barrier(statement: &Statement) -> bool {
    matches!(statement, Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. })
}

/// A return before that load would be a fault of its own.
fn returns_uniform_load(function: &Function) -> bool {
    let Some(&Statement::Return { value: Some(value) }) = function.body.last() else { return false };
    matches!(function.expressions[value], Expression::WorkGroupUniformLoadResult { .. })
}

/// The functions in which only some invocations may reach a barrier.
fn faults(module: &Module) -> Vec<String> {
    let main = &module.entry_points[0].function;
    let arguments = main.arguments.iter().map(|it| it.binding != Some(Binding::BuiltIn(BuiltIn::WorkGroupId)));
    Vec::from_iter(Call::follow(module, main, arguments.collect(), false).faults)
}

#[test]
fn every_invocation_reaches_every_barrier() {
    check_all(|shader| faults(&shader.module));
}

/// An input or scratch is writable where it shares an engine's buffer with an output.
#[test]
fn every_invocation_reaches_every_barrier_if_all_buffers_are_writable() {
    check_all(|shader| {
        let kernel = Arc::new(shader.kernel.all_writable());
        faults(&Shader::new(kernel, &shader.target, KeepUnused::No).module)
    });
}

#[test]
fn a_barrier_that_some_may_miss_is_found() {
    let bodies = [
        ("if id.x > 1 { return; } if i > 1 { data[i] = 1; } sync();", false),
        ("for (var at = i; at < 9; at++) { data[at] = 1; } for (var at = 0u; at < id.x; at++) { sync(); }", false),
        ("if agreed() > 1 { sync(); }", false),
        ("if i > 1 { return; } sync();", true),
        ("if first() > 1 { sync(); }", true),
        ("var end = 4; for (var at = 0; at < end; at++) { sync(); if i == 0 { end = 2; } }", true),
    ];
    for (body, faulty) in bodies {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
            fn first() -> u32 {{ return data[0]; }}
            var<workgroup> word: u32;
            fn agreed() -> u32 {{ word = data[0]; return workgroupUniformLoad(&word); }}
            fn sync() {{ workgroupBarrier(); }}
            @compute @workgroup_size(4)
            fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) i: u32) {{ {body} }}"
        );
        assert_eq!(faults(&naga::front::wgsl::parse_str(&source).unwrap()) == ["sync"], faulty, "{body}");
    }
}
