//! Functions and their statements.

use naga::{AtomicFunction, Barrier, Block, Function, Handle, LocalVariable, Statement};

use super::expression::{Id, Scope};
use super::{join, own_name, refuse, variant};
use crate::Result;

/// What the innermost loop does between two rounds.
#[derive(Clone, Copy)]
struct Continuing<'a> {
    block: &'a Block,
    break_if: Option<Id>,
}

pub(super) fn local_name(function: &Function, local: Handle<LocalVariable>) -> String {
    format!("{}v{}", own_name(&function.local_variables[local].name), local.index())
}

impl Scope<'_> {
    pub fn definition(self, function: &Function) -> Result<String> {
        let declare = |ty, name: String| Ok(format!("{} {name}", self.shader.type_name(ty)?));
        let result = function.result.as_ref().map_or(Ok("void".into()), |result| self.shader.type_name(result.ty))?;
        let arguments = join(function.arguments.iter().map(|it| declare(it.ty, own_name(&it.name))))?;
        let mut body = String::new();
        for (handle, local) in function.local_variables.iter() {
            let initial = local.init.map_or(Ok("{}".into()), |init| self.value(init))?;
            body += &format!("{} = {initial};\n", declare(local.ty, local_name(function, handle))?);
        }
        body += &self.block(&function.body, None)?;
        Ok(format!("\nINLINE {result} {}({arguments}) const {}\n", own_name(&function.name), braced(&body)))
    }

    fn block(self, block: &Block, continuing: Option<Continuing>) -> Result<String> {
        block.iter().map(|statement| self.statement(statement, continuing)).collect()
    }

    fn statement(self, statement: &Statement, continuing: Option<Continuing>) -> Result<String> {
        let nested = |block| Ok::<_, crate::Error>(braced(&self.block(block, continuing)?));
        let line = match *statement {
            Statement::Emit(ref range) => {
                let kept = range.clone().filter(|&id| self.variable(id).is_some());
                return kept.map(|id| Ok(self.keep(Some(id), &self.evaluate(id)?)? + "\n")).collect();
            }
            Statement::Block(ref block) => nested(block)?,
            Statement::If { condition, ref accept, ref reject } => {
                let otherwise = if reject.is_empty() { String::new() } else { format!(" else {}", nested(reject)?) };
                format!("if ({}) {}{otherwise}", self.value(condition)?, nested(accept)?)
            }
            Statement::Loop { ref body, ref continuing, break_if } => {
                let continuing = Some(Continuing { block: continuing, break_if });
                format!("for (;;) {}", braced(&(self.block(body, continuing)? + &self.between_rounds(continuing)?)))
            }
            Statement::Break => "break;".into(),
            Statement::Continue => self.between_rounds(continuing)? + "continue;",
            Statement::Return { value: None } => "return;".into(),
            Statement::Return { value: Some(value) } => format!("return {};", self.value(value)?),
            // This orders global memory within the block as well.
            Statement::ControlBarrier(Barrier::WORK_GROUP | Barrier::STORAGE) => "__syncthreads();".into(),
            Statement::Store { pointer, value } if self.is_atomic(pointer) => {
                self.call("atomic_store", [pointer, value])? + ";"
            }
            Statement::Store { pointer, value } => format!("{} = {};", self.value(pointer)?, self.value(value)?),
            Statement::Atomic { pointer, fun, value, result } => {
                self.keep(result, &format!("{}(&{}, {})", atomic(fun)?, self.value(pointer)?, self.value(value)?))?
            }
            Statement::Call { function, ref arguments, result } => {
                let name = own_name(&self.shader.module.functions[function].name);
                self.keep(result, &self.call(&name, arguments.iter().copied())?)?
            }
            ref other => return refuse(format!("the statement {}", variant(other))),
        };
        Ok(line + "\n")
    }

    /// It can use the values of the loop's body, so it is repeated wherever a round ends.
    fn between_rounds(self, continuing: Option<Continuing>) -> Result<String> {
        let Some(Continuing { block, break_if }) = continuing else { return Ok(String::new()) };
        let exit = break_if.map_or(Ok(String::new()), |it| self.value(it).map(|it| format!("if ({it}) break;\n")))?;
        Ok(self.block(block, None)? + &exit)
    }

    /// Evaluates `value`, into the variable of `result` if there is one.
    fn keep(self, result: Option<Id>, value: &str) -> Result<String> {
        Ok(match result.and_then(|id| Some((id, self.variable(id)?))) {
            Some((id, variable)) => format!("const {} {variable} = {value};", self.type_name(id)?),
            None => format!("{value};"),
        })
    }
}

fn atomic(function: AtomicFunction) -> Result<&'static str> {
    Ok(match function {
        AtomicFunction::Add => "atomicAdd",
        AtomicFunction::Subtract => "atomicSub",
        AtomicFunction::And => "atomicAnd",
        AtomicFunction::InclusiveOr => "atomicOr",
        AtomicFunction::ExclusiveOr => "atomicXor",
        AtomicFunction::Min => "atomicMin",
        AtomicFunction::Max => "atomicMax",
        AtomicFunction::Exchange { compare: None } => "atomicExch",
        AtomicFunction::Exchange { .. } => return refuse("atomicCompareExchangeWeak"),
    })
}

fn braced(code: &str) -> String {
    format!("{{\n{}}}", String::from_iter(code.lines().flat_map(|line| ["    ", line, "\n"])))
}
