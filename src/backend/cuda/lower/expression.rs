//! Expressions. Vectors are worked on component by component, and a pointer is the place that it points to.

use naga::proc::TypeResolution;
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, ArraySize, BinaryOperator, Expression, Function, Handle, MathFunction, RelationalFunction, Scalar,
    TypeInner,
};

use super::types::scalar_name;
use super::{Shader, join, own_name, refuse, scalar, variant};
use crate::Result;

pub(super) type Id = Handle<Expression>;

/// The expressions of one function, or else the module's constant ones.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub shader: Shader<'a>,
    pub function: Option<(&'a Function, &'a FunctionInfo)>,
}

impl<'a> Scope<'a> {
    /// The variable that keeps a value, unless it is worked out where it is used.
    pub fn variable(self, id: Id) -> Option<String> {
        let (function, info) = self.function?;
        let name = function.named_expressions.get(&id);
        let kept = match function.expressions[id] {
            ref constant if constant.needs_pre_emit() => false,
            _ if self.ty(id).pointer_space().is_some() => false,
            // These must happen in their place among the statements.
            Expression::Load { pointer } if self.ty(pointer).pointer_space() != Some(AddressSpace::Uniform) => true,
            Expression::CallResult(_) | Expression::AtomicResult { .. } => true,
            Expression::Compose { .. } | Expression::Splat { .. } if self.is_constant(id) => false,
            _ => name.is_some() || info[id].ref_count > 1 || !matches!(self.ty(id), TypeInner::Scalar(_)),
        };
        kept.then(|| format!("{}_{}", name.map_or("e", String::as_str), id.index()))
    }

    pub fn value(self, id: Id) -> Result<String> {
        self.variable(id).map_or_else(|| self.evaluate(id), Ok)
    }

    pub fn evaluate(self, id: Id) -> Result<String> {
        let module = self.shader.module;
        match (self.expression(id), self.function) {
            (&Expression::Literal(literal), _) => scalar::literal(literal),
            (&Expression::Constant(at), _) => Scope { function: None, ..self }.evaluate(module.constants[at].init),
            (Expression::ZeroValue(_), _) => self.construct(id, []),
            (&Expression::GlobalVariable(at), _) => Ok(own_name(&module.global_variables[at].name)),
            (&Expression::FunctionArgument(at), Some((it, _))) => Ok(own_name(&it.arguments[at as usize].name)),
            (&Expression::LocalVariable(at), Some((function, _))) => Ok(super::function::local_name(function, at)),
            (&Expression::Load { pointer }, _) if self.is_atomic(pointer) => self.call("atomic_load", [pointer]),
            (&Expression::Load { pointer }, _) => self.value(pointer),
            (&Expression::Access { base, index }, _) => self.element(base, &format!("u32({})", self.value(index)?)),
            (&Expression::AccessIndex { base, index }, _) => self.member(base, index as usize),
            (Expression::Compose { components, .. }, _) if self.width(id).is_some() => {
                self.construct(id, components.iter().flat_map(|&part| self.components(part)))
            }
            (Expression::Compose { components, .. }, _) => {
                self.construct(id, components.iter().map(|&part| self.value(part)))
            }
            (&Expression::Splat { value, .. }, _) => self.each(id, &[value], |a| Ok(a[0].clone())),
            (&Expression::Swizzle { size, vector, ref pattern }, _) => {
                self.construct(id, pattern[..size as usize].iter().map(|&at| self.member(vector, at as usize)))
            }
            (&Expression::Unary { op, expr }, _) => {
                self.each(id, &[expr], |a| scalar::unary(op, self.scalar(expr)?, &a[0]))
            }
            (&Expression::Binary { op, left, right }, _) => {
                self.each(id, &[left, right], |a| scalar::binary(op, self.scalar(left)?, &a[0], &a[1]))
            }
            (&Expression::Select { condition, accept, reject }, _) => {
                self.each(id, &[condition, accept, reject], |a| Ok(format!("choose({})", a.join(", "))))
            }
            (&Expression::As { expr, convert, .. }, _) => self.each(id, &[expr], |a| match convert {
                Some(_) => scalar::convert(self.scalar(expr)?, self.scalar(id)?, &a[0]),
                None => Ok(format!("bitcast<{}>({})", scalar_name(self.scalar(id)?)?, a[0])),
            }),
            (&Expression::Relational { fun: RelationalFunction::All, argument }, _) => {
                self.fold(id, BinaryOperator::And, self.components(argument))
            }
            (&Expression::Relational { fun: RelationalFunction::Any, argument }, _) => {
                self.fold(id, BinaryOperator::InclusiveOr, self.components(argument))
            }
            (&Expression::Math { fun, arg, arg1, arg2, arg3 }, _) => {
                self.math(id, fun, &Vec::from_iter([Some(arg), arg1, arg2, arg3].into_iter().flatten()))
            }
            (other, _) => refuse(format!("the expression {}", variant(other))),
        }
    }

    fn math(self, id: Id, function: MathFunction, arguments: &[Id]) -> Result<String> {
        use MathFunction::*;
        match function {
            Abs | Min | Max | Clamp | Floor | Round | Sqrt | Fma | Exp | Log | CountLeadingZeros
            | CountTrailingZeros | CountOneBits => {
                self.each(id, arguments, |a| Ok(format!("{function:?}({})", a.join(", "))))
            }
            Pack2x16float | Unpack2x16float => self.call(&variant(&function), [arguments[0]]),
            Dot => {
                let pairs = self.components(arguments[0]).zip(self.components(arguments[1]));
                let products = pairs.map(|(a, b)| scalar::binary(BinaryOperator::Multiply, self.scalar(id)?, &a?, &b?));
                self.fold(id, BinaryOperator::Add, products)
            }
            other => refuse(format!("the function {other:?}")),
        }
    }

    pub fn call(self, function: &str, arguments: impl IntoIterator<Item = Id>) -> Result<String> {
        Ok(format!("{function}({})", join(arguments.into_iter().map(|id| self.value(id)))?))
    }

    fn member(self, base: Id, index: usize) -> Result<String> {
        match self.pointee(base) {
            TypeInner::Struct { members, .. } => {
                Ok(format!("{}.{}", self.value(base)?, own_name(&members[index].name)))
            }
            TypeInner::Array { size: ArraySize::Dynamic, .. } => self.element(base, &format!("{index}u")),
            _ => Ok(format!("{}.at[{index}]", self.value(base)?)),
        }
    }

    fn element(self, base: Id, index: &str) -> Result<String> {
        let value = self.value(base)?;
        let last = match *self.pointee(base) {
            TypeInner::Array { size: ArraySize::Dynamic, .. } => format!("{value}.last"),
            TypeInner::Array { size: ArraySize::Constant(len), .. } => format!("{}u", len.get() - 1),
            TypeInner::Vector { size, .. } => format!("{}u", size as u8 - 1),
            ref other => return refuse(format!("indexing the type {}", variant(other))),
        };
        Ok(format!("{value}.at[bounded({index}, {last})]"))
    }

    /// Applies `operation` to each component of `operands`. A scalar among vectors serves every component.
    fn each(self, id: Id, operands: &[Id], operation: impl Fn(&[String]) -> Result<String>) -> Result<String> {
        let at = |index| operation(&operands.iter().map(|&it| self.component(it, index)).collect::<Result<Vec<_>>>()?);
        self.width(id).map_or_else(|| at(0), |width| self.construct(id, (0..width).map(at)))
    }

    fn fold(self, id: Id, operator: BinaryOperator, terms: impl Iterator<Item = Result<String>>) -> Result<String> {
        let total = terms.reduce(|a, b| scalar::binary(operator, self.scalar(id)?, &a?, &b?));
        total.unwrap_or_else(|| refuse("an empty vector"))
    }

    fn construct(self, id: Id, parts: impl IntoIterator<Item = Result<String>>) -> Result<String> {
        Ok(format!("{}{{{}}}", self.type_name(id)?, join(parts)?))
    }

    fn components(self, id: Id) -> impl Iterator<Item = Result<String>> {
        (0..self.width(id).unwrap_or(1)).map(move |index| self.component(id, index))
    }

    fn component(self, id: Id, index: usize) -> Result<String> {
        if self.width(id).is_some() { self.member(id, index) } else { self.value(id) }
    }

    fn expression(self, id: Id) -> &'a Expression {
        &self.function.map_or(&self.shader.module.global_expressions, |(function, _)| &function.expressions)[id]
    }

    /// The initial value of a local variable is such an expression, and no statement evaluates it.
    fn is_constant(self, id: Id) -> bool {
        match self.expression(id) {
            Expression::Compose { components, .. } => components.iter().all(|&part| self.is_constant(part)),
            &Expression::Splat { value, .. } => self.is_constant(value),
            other => matches!(other, Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_)),
        }
    }

    fn resolution(self, id: Id) -> &'a TypeResolution {
        self.function.map_or_else(|| &self.shader.info[id], |(_, info)| &info[id].ty)
    }

    pub fn type_name(self, id: Id) -> Result<String> {
        match self.resolution(id) {
            TypeResolution::Handle(handle) => self.shader.type_name(*handle),
            TypeResolution::Value(ty) => self.shader.spell(ty),
        }
    }

    fn ty(self, id: Id) -> &'a TypeInner {
        self.resolution(id).inner_with(&self.shader.module.types)
    }

    /// The type of a value, or of the place that it points to.
    fn pointee(self, id: Id) -> &'a TypeInner {
        match self.ty(id) {
            TypeInner::Pointer { base, .. } => &self.shader.module.types[*base].inner,
            other => other,
        }
    }

    pub fn is_atomic(self, pointer: Id) -> bool {
        matches!(self.pointee(pointer), TypeInner::Atomic(_))
    }

    fn width(self, id: Id) -> Option<usize> {
        if let TypeInner::Vector { size, .. } = self.ty(id) { Some(*size as usize) } else { None }
    }

    fn scalar(self, id: Id) -> Result<Scalar> {
        self.ty(id).scalar().map_or_else(|| refuse(format!("arithmetic on the type {}", variant(self.ty(id)))), Ok)
    }
}
