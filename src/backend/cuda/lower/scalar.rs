//! Operations on scalars, with WGSL's meaning: integers wrap, shifts are masked and division is always defined.

use naga::ScalarKind::{Bool, Float, Sint, Uint};
use naga::{BinaryOperator, Literal, Scalar, UnaryOperator};

use super::refuse;
use super::types::scalar_name;
use crate::Result;

pub(super) fn literal(literal: Literal) -> Result<String> {
    Ok(match literal {
        Literal::Bool(value) => value.to_string(),
        Literal::U32(value) => format!("{value}u"),
        Literal::U64(value) => format!("{value}ull"),
        Literal::I32(value) => format!("i32({value})"),
        Literal::I64(value) => format!("i64({}ull)", value as u64),
        Literal::F32(value) => format!("f32({value:e}f)"),
        Literal::F64(value) => format!("f64({value:e})"),
        other => return refuse(format!("the literal {other:?}")),
    })
}

pub(super) fn unary(operator: UnaryOperator, ty: Scalar, a: &str) -> Result<String> {
    match operator {
        UnaryOperator::Negate if ty.kind == Sint => binary(BinaryOperator::Subtract, ty, "0", a),
        UnaryOperator::Negate => Ok(format!("(-{a})")),
        UnaryOperator::LogicalNot => Ok(format!("!{a}")),
        UnaryOperator::BitwiseNot => Ok(format!("~{a}")),
    }
}

/// `ty` is the type of `a`.
pub(super) fn binary(operator: BinaryOperator, ty: Scalar, a: &str, b: &str) -> Result<String> {
    use BinaryOperator::*;
    let (symbol, bits) = (naga::back::binary_operation_str(operator), 8 * ty.width);
    let b = if matches!(operator, ShiftLeft | ShiftRight) { &format!("({b} % {bits}u)") } else { b };
    Ok(match (operator, ty.kind) {
        (Add | Subtract | Multiply | ShiftLeft, Sint) => format!("i{bits}(u{bits}({a}) {symbol} u{bits}({b}))"),
        (Divide, Sint | Uint) => format!("quotient({a}, {b})"),
        (Modulo, Sint | Uint) => format!("modulo({a}, {b})"),
        (Modulo, _) => return refuse("the remainder of floats"),
        (And | InclusiveOr, Bool) => format!("bool({a} {symbol} {b})"),
        _ => format!("({a} {symbol} {b})"),
    })
}

pub(super) fn convert(from: Scalar, to: Scalar, a: &str) -> Result<String> {
    if from.kind != Float || !matches!(to.kind, Sint | Uint) {
        return Ok(format!("{}({a})", scalar_name(to)?));
    }
    // These saturate, where a cast would be undefined.
    let from = if from == Scalar::F32 { "float" } else { "double" };
    let (sign, to) = (if to.kind == Uint { "u" } else { "" }, if to.width == 8 { "ll" } else { "int" });
    Ok(format!("__{from}2{sign}{to}_rz({a})"))
}
