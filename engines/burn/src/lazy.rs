//! Operations that burn lacks, queued among its own. They run when its fusion gets to them.

use std::iter::zip;
use std::sync::Arc;

use burn::backend::ExecutionError;
use burn::backend::fusion::stream::{self, StreamId};
use burn::backend::ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};
use burn_cubecl::fusion::{CubeFusionHandle, FusionCubeRuntime};
use longstride::{Operation, TensorSpec};

use crate::dispatch::Lazy;
use crate::stream::{Engine, Node, burn_type, our_type, row_major};

/// An input or output of an operation.
#[derive(Clone, Debug)]
pub struct Value {
    pub tensor: Lazy,
    /// It has rank 0, where burn has the shape `[1]`.
    pub is_scalar: bool,
}

impl Value {
    pub fn new(tensor: Lazy) -> Self {
        Self { tensor, is_scalar: false }
    }

    pub fn spec(&self) -> Option<TensorSpec> {
        row_major(self.tensor.dtype, if self.is_scalar { &[] } else { &self.tensor.shape })
    }
}

/// An operation that has been checked against the types and shapes of its inputs.
pub struct Call {
    engine: Arc<Engine>,
    name: &'static str,
    operation: Operation,
    /// For the backward pass of `operation`: the input that has the layout of the forward one's.
    like_input: Option<usize>,
    outputs: Vec<(&'static str, TensorSpec)>,
}

impl Call {
    /// `None` if longstride is not attached to the device of all `inputs`, or refuses them. burn's own code then runs,
    /// and says what is wrong in its own way.
    pub fn new(name: &'static str, operation: Operation, inputs: &[&Lazy]) -> Option<Self> {
        let device = inputs[0].client.device();
        let engine = Engine::of(device).filter(|_| inputs.iter().all(|input| input.client.device() == device))?;
        let specs: Vec<_> = inputs.iter().map(|input| row_major(input.dtype, &input.shape)).collect::<Option<_>>()?;
        let outputs = operation.named_outputs(&Vec::from_iter(&specs));
        let outputs = outputs.inspect_err(|error| log::debug!("{name} is left to burn: {error}")).ok()?;
        Some(Self { engine, name, operation, like_input: None, outputs })
    }

    /// The backward pass of `forward`, on the `inputs` that it names.
    pub fn backward(name: &'static str, forward: Operation, names: &[&str], inputs: &[Value]) -> Option<Self> {
        let like_input = names.iter().position(|name| matches!(*name, "input" | "output"))?;
        let specs: Vec<_> = inputs.iter().map(Value::spec).collect::<Option<_>>()?;
        let outputs = forward.backward(&specs[like_input]).ok()?.named_outputs(&Vec::from_iter(&specs)).ok()?;
        let engine = Engine::of(inputs[0].tensor.client.device())?;
        Some(Self { engine, name, operation: forward, like_input: Some(like_input), outputs })
    }

    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    /// An input that has no other owner may be overwritten.
    pub fn enqueue(self, inputs: Vec<Value>) -> Vec<(&'static str, Value)> {
        let Self { engine, name, operation, like_input, outputs } = self;
        let client = inputs[0].tensor.client.clone();
        let (scalars, inputs): (Vec<_>, Vec<_>) =
            inputs.into_iter().map(|it| (it.is_scalar, it.tensor.into_ir())).unzip();
        let promise = |(_, spec): &(_, TensorSpec)| {
            // Two of burn's types are f32 in memory, and an output has that of the inputs.
            let inherited = inputs.iter().map(|input| input.dtype).find(|&it| our_type(it) == Some(spec.dtype()));
            let dtype = inherited.or(burn_type(spec.dtype())).expect("burn has the types of all these outputs");
            let shape = if spec.shape().is_empty() { &[1] } else { spec.shape() };
            TensorIr::uninit(client.create_empty_handle(), shape.iter().map(|&len| len as usize).collect(), dtype)
        };
        let ir = CustomOpIr::new(name, &inputs, &Vec::from_iter(outputs.iter().map(promise)));

        let ours = |(tensor, is_scalar): (&TensorIr, bool)| match is_scalar {
            true => TensorIr { shape: [0usize; 0].into(), ..tensor.clone() },
            false => tensor.clone(),
        };
        let scalar_outputs = || outputs.iter().map(|(_, spec)| spec.shape().is_empty());
        let node = Node {
            name,
            operation,
            backward_of: like_input.map(|at| inputs[at].clone()),
            inputs: zip(&inputs, scalars).map(ours).collect(),
            outputs: zip(&ir.outputs, scalar_outputs()).map(ours).map(Some).collect(),
        };
        let tensors = client.register(StreamId::current(), OperationIr::Custom(ir), Queued { engine, node });
        let values = zip(tensors, scalar_outputs()).map(|(tensor, is_scalar)| Value { tensor, is_scalar });
        zip(outputs.iter().map(|(name, _)| *name), values).collect()
    }
}

#[derive(Debug)]
struct Queued {
    engine: Arc<Engine>,
    node: Node,
}

impl stream::Operation<FusionCubeRuntime> for Queued {
    /// burn gives an error to whoever reads the outputs.
    fn execute(&self, handles: &mut HandleContainer<CubeFusionHandle>) -> Result<(), ExecutionError> {
        let failed = |error| ExecutionError::with_context(format!("longstride's {}: {error}", self.node.name));
        self.engine.run(&self.node, handles).map_err(failed)
    }
}
