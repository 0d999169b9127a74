//! An operation of longstride among the tensors of burn's graph.

use burn::backend::ir::TensorIr;
use longstride::Operation;

/// A tensor of rank 0, which burn gives the shape `[1]`, has an empty shape here.
#[derive(Clone, Debug)]
pub struct Node {
    /// burn's name for it.
    pub name: &'static str,
    pub operation: Operation,
    /// With this, the node is the backward pass of `operation` on that tensor, whose layout is known only when it runs.
    pub backward_of: Option<TensorIr>,
    pub inputs: Vec<TensorIr>,
    /// In the order of the operation's, with `None` for one that burn does not want. An operation that works in place
    /// has the updated tensor here.
    pub outputs: Vec<Option<TensorIr>>,
}

impl Node {
    pub fn new<'a>(
        name: &'static str,
        operation: Operation,
        inputs: impl IntoIterator<Item = &'a TensorIr>,
        outputs: impl IntoIterator<Item = &'a TensorIr>,
    ) -> Self {
        let (inputs, outputs) =
            (inputs.into_iter().cloned().collect(), outputs.into_iter().cloned().map(Some).collect());
        Self { name, operation, backward_of: None, inputs, outputs }
    }

    pub fn backward_of(self, input: &TensorIr) -> Self {
        Self { backward_of: Some(input.clone()), ..self }
    }
}
