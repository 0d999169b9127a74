//! The gradients of scans and selections, which longstride leaves to an engine to compose.

use candle_core::{DType, Error, Result, Tensor};
use longstride::{Expr, Operation, ScanOptions};

use crate::storage::{compute, our_type, run_one, spec};

fn backwards(dim: isize) -> ScanOptions {
    ScanOptions::from(dim).reverse(true)
}

fn map(expression: Expr, inputs: &[&Tensor]) -> Result<Tensor> {
    run_one(&Operation::map(expression).map_err(Error::wrap)?, inputs)
}

/// The type in which the steps of a gradient are kept.
fn wide(x: &Tensor) -> Result<longstride::DType> {
    our_type(if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 })
}

pub fn of_running_sum(grad: &Tensor, dim: isize) -> Result<Tensor> {
    run_one(&Operation::cumsum(backwards(dim)), &[grad])
}

/// Before a line's first zero, an element's gradient is a sum of products over the element. For that zero the products
/// are taken without it, and after it every product has it as a factor.
pub fn of_running_product(x: &Tensor, grad: &Tensor, dim: isize) -> Result<Tensor> {
    let (wide, [a, b, c, d]) = (wide(x)?, Expr::inputs());
    let is_zero = map(a.equal(0).cast(longstride::DType::U8), &[x])?;
    let zeros_so_far = run_one(&Operation::cumsum(dim), &[&is_zero])?;
    let is_first_zero = || a.equal(0) & b.equal(1);
    let later_terms = |factors: &Tensor| {
        let products = run_one(&Operation::cumprod(ScanOptions::from(dim).dtype(wide)), &[factors])?;
        of_running_sum(&map(a.cast(wide) * &b, &[grad, &products])?, dim)
    };
    let without_first_zero = map(is_first_zero().select(1, &a), &[x, &zeros_so_far])?;
    let gradient = is_first_zero().select(d, b.equal(0).select(c / a.cast(wide), 0));
    map(gradient.cast(our_type(x.dtype())?), &[x, &zeros_so_far, &later_terms(x)?, &later_terms(&without_first_zero)?])
}

/// An element's gradient is the sum of `grad * exp(x - y)` over the later results. That is summed as logarithms, so that
/// nothing overflows, and for each sign of `grad` apart.
pub fn of_running_log_sum_exp(x: &Tensor, y: &Tensor, grad: &Tensor, dim: isize) -> Result<Tensor> {
    let (wide, [a, b, c]) = (wide(x)?, Expr::inputs());
    let log_sum = |magnitude: Expr| {
        let is_term = magnitude.greater(0) & b.greater(f64::NEG_INFINITY);
        let terms = map(is_term.select(magnitude.log() - b.cast(wide), f64::NEG_INFINITY), &[grad, y])?;
        run_one(&Operation::logcumsumexp(backwards(dim)), &[&terms])
    };
    let (positive, negative) = (log_sum(a.cast(wide))?, log_sum(-a.cast(wide))?);
    let gradient = (a.cast(wide) + &b).exp() - (a.cast(wide) + c).exp();
    map(gradient.cast(our_type(x.dtype())?), &[x, &positive, &negative])
}

/// For results that are elements of `x`, taken from these `indices` along `dim`.
pub fn of_selection(x: &Tensor, indices: &Tensor, grad: &Tensor, dim: isize) -> Result<Tensor> {
    let ((), mut sums) = compute(&[indices, grad], &[spec(x)?], |inputs, outputs| {
        outputs[0].fill(0)?;
        Operation::scatter_add(dim).run_into(&[&outputs[0], &inputs[0], &inputs[1]], &[])
    })?;
    Ok(sums.remove(0).without_gradient())
}
