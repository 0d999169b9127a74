//! Calls that an engine captures in a graph.

use std::ffi::c_void;
use std::sync::{Arc, Once};

use cudarc::driver::sys::{self, CUresult};

use super::context::Context;
use super::{Buffer, Cuda};
use crate::Result;
use crate::kernel::WORD;
use crate::runtime::{Detached, Driver, Purpose, Replays};

/// Tells a replay how many of the device's own steps came before it in the stream.
pub(super) struct Progress {
    /// A word on the host.
    steps: Buffer,
    /// Keeping the word costs each step a command, so that starts when a graph first needs it.
    started: Once,
}

impl Progress {
    fn of(context: &Arc<Context>) -> Result<Arc<Self>> {
        let mut known = context.progress.get_or_init(Default::default).lock();
        if let Some(progress) = known.upgrade() {
            return Ok(progress);
        }
        let progress =
            Arc::new(Self { steps: Buffer::allocate(context, Purpose::Download, WORD)?, started: Once::new() });
        *known = Arc::downgrade(&progress);
        Ok(progress)
    }

    /// Where the stream writes the number of steps so far, if anyone needs it.
    pub fn address(&self) -> Option<u64> {
        self.started.is_completed().then_some(self.steps.address)
    }

    fn word(&self) -> *mut u32 {
        self.steps.on_host().cast()
    }
}

/// A call that needs nothing but room in the stream.
pub(crate) struct Capturable {
    detached: Detached<Cuda>,
    reporter: Arc<Reporter>,
}

/// What graphs point to. It does not keep the device, since it may have to outlive its call for a while.
struct Reporter {
    replays: Replays,
    receipt: Buffer,
    progress: Arc<Progress>,
}

/// Runs on a thread of the driver's after a replay, and must not call the driver.
unsafe extern "C" fn report(reporter: *mut c_void) {
    // SAFETY: whoever adopted or took the stream has promised that graphs do not outlive their calls.
    let Reporter { replays, receipt, progress } = unsafe { &*reporter.cast::<Reporter>() };
    // SAFETY: both are pinned memory of ours, and the stream stands still until we return.
    let (receipt, steps) = unsafe { (&*receipt.on_host(), progress.word().read_volatile()) };
    replays.report(receipt, steps);
}

impl Capturable {
    pub fn new(detached: Detached<Cuda>, replays: Replays) -> Result<Box<Self>> {
        let (receipt, progress) = (detached.receipt().clone(), Progress::of(&detached.call.gpu.driver.context)?);
        Ok(Box::new(Self { detached, reporter: Arc::new(Reporter { replays, receipt, progress }) }))
    }

    /// Adds the call to the graph that its stream is capturing, and tells whether there is one.
    pub fn capture(&self) -> Result<bool> {
        let (gpu, Reporter { replays, progress, .. }) = (&self.detached.call.gpu, &*self.reporter);
        if !gpu.driver.context.is_capturing()? {
            return Ok(false);
        }
        let mut commands = gpu.driver.begin(self.detached.receipt())?;
        if replays.is_checked() {
            self.detached.clear_status(&mut commands);
        }
        self.detached.record(&mut commands);
        if replays.is_checked() {
            self.detached.record_receipt(&mut commands);
        }
        if replays.capture(gpu) {
            // SAFETY: the word is ours, and the stream has not been told to write it yet.
            progress.started.call_once(|| unsafe { progress.word().write_volatile(replays.steps() as u32) });
            let reporter = Arc::as_ptr(&self.reporter).cast_mut().cast();
            // SAFETY: `report` takes a pointer to a reporter.
            commands
                .add(|context| context.call(|stream| unsafe { sys::cuLaunchHostFunc(stream, Some(report), reporter) }));
        }
        commands.outcome.map(|()| true)
    }
}

/// A replay may still be about to report.
impl Drop for Capturable {
    fn drop(&mut self) {
        let reporter = self.reporter.clone();
        self.detached.call.gpu.driver.context.release(move || {
            drop(reporter);
            CUresult::CUDA_SUCCESS
        });
    }
}
