//! Elementwise methods.

use std::sync::Arc;

use super::{Tensor, execute};
use crate::op::{Formula, Task};
use crate::{Error, Expr, Operation, Result, Scalar};

/// # Maps
impl Tensor {
    /// Evaluates an [expression](Expr) on each element of `inputs`, which are broadcast to one shape as in NumPy. The
    /// result has the memory order of the largest.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, -2., 3., -4.])?;
    /// let bias = Tensor::from_slice(x.device(), &[2], &[0f32, 3.])?;
    /// let y = Tensor::map([&x, &bias], |[x, bias]| (x + bias).max(0.0))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1., 1., 3., 0.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For shapes that do not broadcast, an expression that breaks the [type rules](crate::manual::expressions#types)
    /// or does not use the last input, and those of [`Operation::map`].
    pub fn map<const N: usize>(inputs: [&Tensor; N], expression: impl FnOnce([Expr; N]) -> Expr) -> Result<Tensor> {
        map_of(expression)?.single(&inputs)
    }

    /// As [`map`](Self::map), but overwrites this view, which may be one of `inputs`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let weights = Tensor::from_slice(&Device::cpu(), &[2], &[1f32, 2.])?;
    /// let grad = Tensor::from_slice(weights.device(), &[2], &[4f32, -4.])?;
    /// weights.assign([&weights, &grad], |[weight, grad]| weight - 0.25 * grad)?;
    /// assert_eq!(weights.to_vec::<f32>()?, [0., 3.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `map`; a result of another shape or type than this view; and any other overlap with an input.
    pub fn assign<const N: usize>(
        &self,
        inputs: [&Tensor; N],
        expression: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<()> {
        map_of(expression)?.run_into(&inputs, &[self])
    }

    /// Overwrites each element of this view with `value`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1, 2, 3])?;
    /// x.slice(0, .., 2)?.fill(7)?;
    /// assert_eq!(x.to_vec::<i32>()?, [7, 2, 7]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `value` is out of the type's range or is a float for an integer type, or if this view overlaps itself.
    pub fn fill(&self, value: impl Into<Scalar>) -> Result<()> {
        let formula = Formula::constant("value", value.into(), self.dtype())?;
        execute(Task::Map(Arc::new(formula)), &[], &[("destination", self)])
    }
}

fn map_of<const N: usize>(expression: impl FnOnce([Expr; N]) -> Expr) -> Result<Operation> {
    let map = Operation::map(expression(Expr::inputs()))?;
    if map.inputs().len() < N {
        return Err(Error::invalid("expression", "it does not use its last input"));
    }
    Ok(map)
}
