//! Adding a result that is computed already to candle's graph of gradients.

use candle_core::{
    CpuStorage, CudaStorage, CustomOp1, CustomOp2, CustomOp3, Layout, Result, Shape, Storage, Tensor, bail,
};
use longstride::Operation;
use parking_lot::Mutex;

use crate::storage::{Computed, run, spec};

/// From the parents, the result and its gradient to the gradient of each parent.
type Backward = dyn Fn(&[&Tensor], &Tensor, &Tensor) -> Result<Vec<Tensor>> + Send + Sync;

/// `result` as a tensor that came from one to three `parents`.
pub fn record(
    result: Computed,
    parents: &[&Tensor],
    backward: impl Fn(&[&Tensor], &Tensor, &Tensor) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Result<Tensor> {
    if !parents.iter().any(|parent| parent.track_op()) {
        return Ok(result.without_gradient());
    }
    let step = Step { result: Mutex::new(Some(result)), backward: Box::new(backward) };
    match *parents {
        [a] => a.apply_op1(step),
        [a, b] => a.apply_op2(b, step),
        [a, b, c] => a.apply_op3(b, c, step),
        _ => bail!("an operation of candle has one to three inputs"),
    }
}

/// Runs an operation whose backward pass longstride has. It takes `parents` and then `constants`, which get no gradient.
///
/// Returns its first output, and the others by name.
pub fn differentiable(
    operation: Operation,
    parents: &[&Tensor],
    constants: &[&Tensor],
) -> Result<(Tensor, Vec<(&'static str, Tensor)>)> {
    let mut outputs = run(&operation, &[parents, constants].concat())?.into_iter();
    let Some((_, result)) = outputs.next() else { bail!("the operation has no output") };
    let others = Vec::from_iter(outputs.map(|(name, output)| (name, output.without_gradient())));
    let (constants, saved) = (Vec::from_iter(constants.iter().map(|constant| constant.detach())), others.clone());
    let result = record(result, parents, move |parents, result, grad| {
        let backward = operation.backward(&spec(parents[0])?).map_err(candle_core::Error::wrap)?;
        let inputs = operation.inputs().iter().copied().zip(parents.iter().copied().chain(&constants));
        let known = Vec::from_iter(
            inputs.chain(saved.iter().map(|(name, it)| (*name, it))).chain([("output", result), ("grad", grad)]),
        );
        let needed = backward.inputs().iter().filter_map(|name| Some(known.iter().find(|it| it.0 == *name)?.1));
        Ok(run(&backward, &Vec::from_iter(needed))?.into_iter().map(|(_, it)| it.without_gradient()).collect())
    })?;
    Ok((result, others))
}

/// candle lets only its own calls make a node, and those ask the operation for a result. So this hands one over.
struct Step {
    result: Mutex<Option<Computed>>,
    backward: Box<Backward>,
}

impl Step {
    const NAME: &str = "longstride";

    fn on_cpu(&self) -> Result<(CpuStorage, Shape)> {
        let Some(Computed { storage: Storage::Cpu(storage), shape }) = self.result.lock().take() else {
            bail!("there is no result on the CPU")
        };
        Ok((storage, shape))
    }

    fn on_cuda(&self) -> Result<(CudaStorage, Shape)> {
        let Some(Computed { storage: Storage::Cuda(storage), shape }) = self.result.lock().take() else {
            bail!("there is no result on CUDA")
        };
        Ok((storage, shape))
    }

    fn gradients<const N: usize>(
        &self,
        parents: [&Tensor; N],
        result: &Tensor,
        grad: &Tensor,
    ) -> Result<[Option<Tensor>; N]> {
        let mut gradients = (self.backward)(&parents, result, grad)?.into_iter();
        Ok(parents.map(|_| gradients.next()))
    }
}

/// Implements one of candle's traits, which differ in the number of their inputs.
macro_rules! custom_op {
    ($trait:ident, $gradients:ty, [$($parent:ident),*], $pack:expr) => {
        #[allow(unused_variables, reason = "the inputs have been read")]
        impl $trait for Step {
            fn name(&self) -> &'static str {
                Self::NAME
            }

            fn cpu_fwd(&self, $($parent: &CpuStorage, _: &Layout),*) -> Result<(CpuStorage, Shape)> {
                self.on_cpu()
            }

            fn cuda_fwd(&self, $($parent: &CudaStorage, _: &Layout),*) -> Result<(CudaStorage, Shape)> {
                self.on_cuda()
            }

            fn bwd(&self, $($parent: &Tensor,)* result: &Tensor, grad: &Tensor) -> Result<$gradients> {
                self.gradients([$($parent),*], result, grad).map($pack)
            }
        }
    };
}

custom_op!(CustomOp1, Option<Tensor>, [a], |[a]| a);
custom_op!(CustomOp2, (Option<Tensor>, Option<Tensor>), [a, b], Into::into);
custom_op!(CustomOp3, (Option<Tensor>, Option<Tensor>, Option<Tensor>), [a, b, c], Into::into);
