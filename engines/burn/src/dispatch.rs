//! The way between burn's tensors, which name no back end, and those of its fusion and autodiff layers.

use burn::backend::fusion::FusionTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, BackendTensor, DispatchAutodiffContext, DispatchDevice, DispatchTensor};
use burn::backend::{DispatchTensorKind, TensorMetadata};
use burn::tensor::Device;
use burn_cubecl::fusion::FusionCubeRuntime;
use burn_cubecl::{Cube, CubeDevice};

/// A tensor that burn's fusion will compute.
pub type Lazy = FusionTensor<FusionCubeRuntime>;

/// The same with its place in the graph of gradients.
pub type Traced = FloatTensor<Autodiff<Cube>>;

pub fn cube_device(device: &Device) -> Option<CubeDevice> {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(device) => Some(device.clone()),
        _ => None,
    }
}

/// `None` for a tensor of another back end, or a quantised one.
fn parts(kind: &DispatchTensorKind) -> Option<(&Lazy, Option<&Traced>)> {
    match kind {
        DispatchTensorKind::Cube(BackendTensor::Float(tensor) | BackendTensor::Int(tensor)) => Some((tensor, None)),
        DispatchTensorKind::Cube(BackendTensor::Autodiff(tensor)) => Some((tensor.primitive(), Some(tensor))),
        DispatchTensorKind::Autodiff(inner) => parts(inner),
        _ => None,
    }
}

pub fn lazy(tensor: &DispatchTensor) -> Option<&Lazy> {
    parts(&tensor.kind).map(|(lazy, _)| lazy)
}

pub fn traced(tensor: &DispatchTensor) -> Option<&Traced> {
    parts(&tensor.kind)?.1
}

/// Whether a gradient will be asked of it.
pub fn is_tracked(tensor: &DispatchTensor) -> bool {
    traced(tensor).is_some_and(Traced::is_tracked)
}

/// A tensor without a gradient, for a device in this `context`.
pub fn constant(tensor: Lazy, context: DispatchAutodiffContext) -> DispatchTensor {
    let kind = match context {
        _ if !tensor.dtype().is_float() => BackendTensor::Int(tensor),
        DispatchAutodiffContext::Disabled => BackendTensor::Float(tensor),
        DispatchAutodiffContext::Enabled(_) => return from_traced(Traced::new(tensor), context),
    };
    DispatchTensor { kind: DispatchTensorKind::Cube(kind), autodiff: context }
}

pub fn from_traced(tensor: Traced, context: DispatchAutodiffContext) -> DispatchTensor {
    let kind = DispatchTensorKind::Autodiff(Box::new(DispatchTensorKind::Cube(BackendTensor::Autodiff(tensor))));
    DispatchTensor { kind, autodiff: context }
}
