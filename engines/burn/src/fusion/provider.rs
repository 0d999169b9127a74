//! A fuser that takes a single operation, if it is the first of a block and longstride has it.

use std::sync::Arc;

use burn::backend::fusion::stream::Context;
use burn::backend::fusion::{FuserProperties, FuserStatus, OperationFuser};
use burn::backend::ir::{IrVisitorMut, OperationIr, TensorIr};
use burn_cubecl::CubeDevice;
use burn_cubecl::fusion::{CubeFuser, CubeFusionHandle, CubeOptimization};
use burn_cubecl::fusion::{FallbackOperation, FusedOperation, OptimizationProvider};
use serde::{Deserialize, Serialize};

use super::translate::{is_faster, translate};
use crate::stream::Engine;

/// burn takes the fuser with the highest score above zero, and its own count in tens.
pub const LOWEST_SCORE: u64 = 1;

pub struct Provider;

impl OptimizationProvider for Provider {
    type Operation = Scheduled;

    fn fuser(&self, device: &CubeDevice) -> CubeFuser {
        CubeFuser::new(Fuser { device: device.clone(), status: FuserStatus::Open, taken: None })
    }
}

/// Whether longstride is attached to `device` and has `operation`. Its sizes are not known yet.
pub fn takes(device: &CubeDevice, operation: &OperationIr) -> bool {
    translate(operation).is_some() && Engine::of(device).is_some()
}

#[derive(Clone)]
struct Fuser {
    device: CubeDevice,
    status: FuserStatus,
    taken: Option<OperationIr>,
}

impl OperationFuser<CubeOptimization> for Fuser {
    fn fuse(&mut self, operation: &OperationIr) {
        if self.status == FuserStatus::Open && takes(&self.device, operation) {
            self.taken = Some(operation.clone());
        }
        self.status = FuserStatus::Closed;
    }

    fn finish(&mut self) -> CubeOptimization {
        let operation = self.taken.clone().expect("burn finishes only a fuser that is ready");
        Step::Ours(Box::new(operation)).on(&self.device)
    }

    fn reset(&mut self) {
        (self.status, self.taken) = (FuserStatus::Open, None);
    }

    fn status(&self) -> FuserStatus {
        self.status
    }

    fn properties(&self) -> FuserProperties {
        FuserProperties { score: LOWEST_SCORE, ready: self.taken.is_some() }
    }

    fn len(&self) -> usize {
        self.taken.iter().len()
    }

    fn clone_dyn(&self) -> Box<dyn OperationFuser<CubeOptimization>> {
        Box::new(self.clone())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    /// An operation with placeholders for its tensors and their sizes.
    Ours(Box<OperationIr>),
    /// So many of burn's operations, each by its own kernel.
    Unfused(usize),
}

impl Step {
    pub fn on(self, device: &CubeDevice) -> CubeOptimization {
        CubeOptimization::new(Scheduled::from_state(device, self))
    }
}

/// burn keeps this for all later operations of the same form, whatever their sizes.
pub struct Scheduled {
    engine: Option<Arc<Engine>>,
    step: Step,
}

impl FusedOperation for Scheduled {
    const NAME: &'static str = "longstride";
    type State = Step;

    fn num_ops_fused(&self) -> usize {
        if let Step::Unfused(count) = self.step { count } else { 1 }
    }

    fn run(&mut self, context: &mut Context<CubeFusionHandle>, fallback: &dyn Fn(usize) -> Box<dyn FallbackOperation>) {
        if let (Step::Ours(operation), Some(engine)) = (&self.step, &self.engine)
            && try_to_run(engine, OperationIr::clone(operation), context)
        {
            return;
        }
        (0..self.num_ops_fused()).for_each(|at| fallback(at).run(context));
    }

    fn to_state(&self) -> Step {
        self.step.clone()
    }

    fn from_state(device: &CubeDevice, step: Step) -> Self {
        Self { engine: Engine::of(device), step }
    }
}

fn try_to_run(engine: &Engine, mut operation: OperationIr, context: &mut Context<CubeFusionHandle>) -> bool {
    operation.visit_mut(&mut Resolver(context));
    let Some(node) = translate(&operation).filter(|_| is_faster(&operation, engine.client())) else { return false };
    let result = engine.run(&node, &mut context.handles);
    result.inspect_err(|error| log::debug!("{} is left to burn: {error}", node.name)).is_ok()
}

/// Puts the tensors of this run in the place of the placeholders.
struct Resolver<'a>(&'a Context<CubeFusionHandle>);

impl IrVisitorMut for Resolver<'_> {
    fn visit_tensor_mut(&mut self, tensor: &mut TensorIr) {
        // The context has the status of a tensor's last use in the queue, which may be a later one.
        *tensor = TensorIr { status: tensor.status, ..self.0.tensors[&tensor.id].clone() };
    }
}
