//! Marks the layers of a model that longstride covers, so that they can be timed apart from the rest.

use std::any::Any;
use std::cell::RefCell;

use burn::tensor::{Int, Tensor};
use longstride_burn::nn::CrossEntropyLoss;

/// Enqueues some work. burn may skip what nobody holds, so the result must be kept until the work has run.
pub type Work = Box<dyn FnMut() -> Box<dyn Any>>;

thread_local! {
    static RECORD: RefCell<Option<Vec<(&'static str, Work)>>> = const { RefCell::new(None) };
}

/// The covered layers that `run` passes through, each with its own input.
pub fn record(run: impl FnOnce()) -> Vec<(&'static str, Work)> {
    RECORD.set(Some(Vec::new()));
    run();
    RECORD.take().unwrap_or_default()
}

/// Runs `layer`, whose weights or other inputs are `state`.
pub fn covered<S: Clone + 'static, const D: usize, const E: usize>(
    kind: &'static str,
    state: &S,
    x: Tensor<D>,
    layer: fn(&S, Tensor<D>) -> Tensor<E>,
) -> Tensor<E> {
    RECORD.with_borrow_mut(|record| {
        if let Some(record) = record {
            let state = state.clone();
            record.push((kind, alone(x.clone(), move |x| layer(&state, x))));
        }
    });
    layer(state, x)
}

/// `layer` on `x`, and with autodiff its backward pass from a gradient of ones.
pub fn alone<const D: usize, const E: usize>(x: Tensor<D>, layer: impl Fn(Tensor<D>) -> Tensor<E> + 'static) -> Work {
    let trains = x.device().is_autodiff();
    Box::new(move || {
        let y = layer(if trains { x.clone().detach().require_grad() } else { x.clone() });
        Box::new((trains.then(|| y.backward()), y))
    })
}

pub fn cross_entropy(logits: Tensor<2>, labels: Tensor<1, Int>) -> Tensor<1> {
    let state = (CrossEntropyLoss::new(None, &logits.device()), labels);
    covered("cross-entropy", &state, logits, |(loss, labels), logits| loss.forward(logits, labels.clone()))
}
