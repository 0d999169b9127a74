//! burn's own fusers, made to stop before an operation that longstride takes.
//!
//! Our fuser gets an operation only if that is the first of a block. burn's search would keep it from there in three ways:
//!
//! | burn would | So these fusers |
//! | --- | --- |
//! | fuse a gather or a pool with what comes before it | stop before it |
//! | run it unfused with what comes before it, if that gains nothing by fusion | offer to run those alone |
//! | queue it while an unrelated block is open, and run it unfused if a read comes first | close all blocks at once |

use std::cell::Cell;
use std::marker::PhantomData;

use burn::backend::fusion::{FuserProperties, FuserStatus, OperationFuser};
use burn::backend::ir::OperationIr;
use burn_cubecl::CubeDevice;
use burn_cubecl::fusion::{self, CubeFuser, CubeOptimization, FusedOperation, OptimizationProvider, RegistryError};
use burn_cubecl_fusion::optim::elemwise::{ElementWiseFuser, ElemwiseOptimization};
use burn_cubecl_fusion::optim::matmul::{MatmulFuser, MatmulOptimization};
use burn_cubecl_fusion::optim::nhwc_relayout::{NHWCRelayoutFuser, NHWCRelayoutOptimization};
use burn_cubecl_fusion::optim::reduce::{ReduceFuser, ReduceOptimization, ReduceSettings};
use burn_cubecl_fusion::optim::reduce_broadcasted::{ReduceBroadcastedFuser, ReduceBroadcastedOptimization};

use super::provider::{LOWEST_SCORE, Step, takes};

type AnyFuser = Box<dyn OperationFuser<CubeOptimization>>;

thread_local! {
    /// The search on this thread has met an operation of ours. It then ends, and burn resets the fusers.
    static MUST_CLOSE: Cell<bool> = const { Cell::new(false) };
}

/// In burn's order, which settles ties between them.
pub fn replace_all() -> Result<(), RegistryError> {
    replace::<ElemwiseOptimization>(|device| Box::new(ElementWiseFuser::new(device)))?;
    replace::<MatmulOptimization>(|device| Box::new(MatmulFuser::new(device)))?;
    replace::<ReduceOptimization>(|device| Box::new(ReduceFuser::new(device, ReduceSettings::Always)))?;
    replace::<ReduceBroadcastedOptimization>(|device| Box::new(ReduceBroadcastedFuser::new(device)))?;
    replace::<NHWCRelayoutOptimization>(|device| Box::new(NHWCRelayoutFuser::new(device)))
}

/// One that the user has removed stays removed. Only a refused registration tells that one is there.
fn replace<O: FusedOperation>(make: fn(CubeDevice) -> AnyFuser) -> Result<(), RegistryError> {
    let provider = || Provider::<O> { make, operation: PhantomData };
    let is_there = fusion::register(provider()).is_err();
    fusion::remove(O::NAME)?;
    if is_there { fusion::register(provider()) } else { Ok(()) }
}

struct Provider<O> {
    make: fn(CubeDevice) -> AnyFuser,
    operation: PhantomData<fn() -> O>,
}

impl<O: FusedOperation> OptimizationProvider for Provider<O> {
    type Operation = O;

    fn fuser(&self, device: &CubeDevice) -> CubeFuser {
        CubeFuser::new(Fuser { inner: (self.make)(device.clone()), device: device.clone(), seen: 0, stop: None })
    }
}

struct Fuser {
    inner: AnyFuser,
    device: CubeDevice,
    /// The operations before the stop.
    seen: usize,
    /// The status that `inner` had when an operation of ours came.
    stop: Option<FuserStatus>,
}

impl Fuser {
    fn offers_unfused(&self) -> bool {
        let FuserProperties { score, ready } = self.inner.properties();
        self.stop == Some(FuserStatus::Open) && self.seen > 0 && !(ready && score > 0)
    }
}

impl OperationFuser<CubeOptimization> for Fuser {
    fn fuse(&mut self, operation: &OperationIr) {
        if takes(&self.device, operation) {
            MUST_CLOSE.set(true);
            self.stop.get_or_insert(self.inner.status());
        } else if self.stop.is_none() {
            self.inner.fuse(operation);
            self.seen += 1;
        }
    }

    fn finish(&mut self) -> CubeOptimization {
        if self.offers_unfused() { Step::Unfused(self.seen).on(&self.device) } else { self.inner.finish() }
    }

    fn reset(&mut self) {
        MUST_CLOSE.set(false);
        (self.seen, self.stop) = (0, None);
        self.inner.reset();
    }

    fn status(&self) -> FuserStatus {
        if self.stop.is_some() || MUST_CLOSE.get() { FuserStatus::Closed } else { self.inner.status() }
    }

    fn properties(&self) -> FuserProperties {
        if self.offers_unfused() {
            FuserProperties { score: LOWEST_SCORE, ready: true }
        } else {
            self.inner.properties()
        }
    }

    fn len(&self) -> usize {
        if self.offers_unfused() { self.seen } else { self.inner.len() }
    }

    fn clone_dyn(&self) -> AnyFuser {
        Box::new(Self { inner: self.inner.clone_dyn(), device: self.device.clone(), ..*self })
    }
}
