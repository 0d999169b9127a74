//! A softmax, norm or loss as one step of burn's graph of gradients.

use std::iter::zip;

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{DispatchAutodiffContext, DispatchTensor};
use burn::tensor::Tensor;
use burn_cubecl::Cube;
use longstride::Operation;

use crate::dispatch::{Traced, constant, from_traced, is_tracked, lazy, traced};
use crate::lazy::{Call, Value};

type Named<T> = Vec<(&'static str, T)>;

/// An operation, and the tensors that it takes after its `input`.
pub struct Layer<F> {
    /// burn's names for it and for its backward pass.
    pub names: [&'static str; 2],
    /// Is told whether a backward pass will follow.
    pub operation: F,
    /// These get gradients. There are at most two.
    pub parameters: Vec<DispatchTensor>,
    pub constants: Vec<DispatchTensor>,
}

pub struct Outputs {
    pub first: DispatchTensor,
    others: Named<Value>,
}

impl Outputs {
    /// A further output, which has no gradient.
    pub fn statistic(&self, name: &str) -> Tensor<1> {
        Tensor::from_dispatch(constant(find(&self.others, name).tensor.clone(), self.first.autodiff))
    }
}

fn find<'a, T>(values: &'a Named<T>, name: &str) -> &'a T {
    values.iter().find_map(|(own, value)| (*own == name).then_some(value)).expect("longstride gives what it names")
}

impl<F: FnOnce(bool) -> Operation> Layer<F> {
    /// Gives `input` back if the operation is left to burn.
    pub fn apply<const D: usize>(self, input: Tensor<D>) -> Result<Outputs, Tensor<D>> {
        let Self { names: [name, backward_name], operation, mut parameters, constants } = self;
        parameters.insert(0, input.into_dispatch());
        let all = || parameters.iter().chain(&constants);
        let context = all().fold(DispatchAutodiffContext::Disabled, |context, it| context.merge(it.autodiff));
        let operation = operation(parameters.iter().any(is_tracked));
        let tensors: Option<Vec<_>> = all().map(lazy).collect();
        let call = tensors.as_ref().and_then(|tensors| Call::new(name, operation, tensors));
        let (Some(tensors), Some(call), false) = (tensors, call, constants.iter().any(is_tracked)) else {
            return Err(Tensor::from_dispatch(parameters.swap_remove(0)));
        };
        let inputs = Vec::from_iter(tensors.into_iter().cloned().map(Value::new));

        if !parameters.iter().any(is_tracked) {
            // Without these owners, the input can be overwritten.
            drop(parameters);
            let mut others = call.enqueue(inputs);
            return Ok(Outputs { first: constant(others.remove(0).1.tensor, context), others });
        }
        let or_constant =
            |(tensor, value): (_, &Value)| traced(tensor).cloned().unwrap_or_else(|| Traced::new(value.tensor.clone()));
        let parents = Vec::from_iter(zip(&parameters, &inputs).map(or_constant));
        drop(parameters);
        let (first, others) = match parents.len() {
            1 => record::<1>(backward_name, call, parents, inputs),
            2 => record::<2>(backward_name, call, parents, inputs),
            _ => record::<3>(backward_name, call, parents, inputs),
        };
        Ok(Outputs { first: from_traced(first, context), others })
    }
}

/// Enqueues `call`, whose first `N` inputs are `parents`, and adds it to the graph.
fn record<const N: usize>(
    name: &'static str,
    call: Call,
    parents: Vec<Traced>,
    inputs: Vec<Value>,
) -> (Traced, Named<Value>) {
    let forward = call.operation().clone();
    let backward = inputs[0].spec().and_then(|spec| forward.backward(&spec).ok());
    let (given, needed) = (forward.inputs(), backward.expect("a layer has a backward pass").inputs());
    let nodes = std::array::from_fn::<_, N, _>(|at| parents[at].node());
    // The strategy only decides whether an output is computed again, and this one is kept.
    let OpsKind::Tracked(mut step) =
        Step { name, forward, needed }.prepare::<NoCheckpointing>(nodes).compute_bound().stateful()
    else {
        unreachable!("a parent is tracked")
    };
    let mut saved = Named::new();
    for (at, name) in given.iter().enumerate().filter(|(_, name)| needed.contains(name)) {
        let kept = || Saved::Kept(inputs[at].clone());
        saved.push((*name, parents.get(at).map_or_else(kept, |parent| Saved::Checkpointed(step.checkpoint(parent)))));
    }
    drop(parents);

    let mut outputs = call.enqueue(inputs);
    let needed_outputs = outputs.iter().filter(|(name, _)| needed.contains(name));
    saved.extend(needed_outputs.map(|(name, value)| (*name, Saved::Kept(value.clone()))));
    let (_, Value { tensor, is_scalar }) = outputs.remove(0);
    (step.finish(State { saved, is_scalar }, tensor), outputs)
}

#[derive(Debug)]
struct Step {
    name: &'static str,
    forward: Operation,
    /// The inputs of the backward pass, of which `grad` is the first.
    needed: &'static [&'static str],
}

#[derive(Clone, Debug)]
struct State {
    saved: Named<Saved>,
    /// The output has rank 0.
    is_scalar: bool,
}

#[derive(Clone, Debug)]
enum Saved {
    Kept(Value),
    /// With gradient checkpointing, burn may compute it again instead of keeping it.
    Checkpointed(NodeId),
}

impl<const N: usize> Backward<Cube, N> for Step {
    type State = State;

    fn backward(self, ops: Ops<State, N>, grads: &mut Gradients, checkpointer: &mut Checkpointer) {
        let State { saved, is_scalar } = ops.state;
        let mut inputs = vec![Value { tensor: grads.consume::<Cube>(&ops.node), is_scalar }];
        inputs.extend(self.needed[1..].iter().map(|name| match find(&saved, name) {
            Saved::Kept(value) => value.clone(),
            Saved::Checkpointed(node) => Value::new(checkpointer.retrieve_node_output(*node)),
        }));
        // Without these owners, the gradient can overwrite what was saved.
        drop(saved);
        let call = Call::backward(self.name, self.forward, self.needed, &inputs);
        let gradients = call.expect("a gradient has the type and shape of its output").enqueue(inputs);
        for (parent, (_, gradient)) in zip(ops.parents, gradients) {
            if let Some(parent) = parent {
                grads.register::<Cube>(parent.id, gradient.tensor);
            }
        }
    }
}
