//! Calls that an engine captures in a graph.

use std::ffi::c_void;

use cudarc::driver::sys;

use super::Cuda;
use crate::Result;
use crate::runtime::{Detached, Driver};

/// Runs on a thread of the driver's after each replay of a checked call, and must not call the driver.
type Report = Box<dyn Fn(&Detached<Cuda>) + Send + Sync>;

/// A call that needs nothing but room in the stream. Its graphs point to it.
pub(crate) struct Capturable {
    detached: Detached<Cuda>,
    report: Report,
}

impl Capturable {
    pub fn new(detached: Detached<Cuda>, report: Report) -> Box<Self> {
        Box::new(Self { detached, report })
    }

    /// Adds the call to the graph that its stream is capturing, and tells whether there is one.
    pub fn capture(&self) -> Result<bool> {
        unsafe extern "C" fn report(this: *mut c_void) {
            // SAFETY: whoever adopted or took the stream has promised that graphs do not outlive their calls.
            let this = unsafe { &*this.cast::<Capturable>() };
            (this.report)(&this.detached);
        }

        let cuda = &self.detached.call.gpu.driver;
        if !cuda.context.is_capturing()? {
            return Ok(false);
        }
        let mut commands = cuda.begin(&self.detached.receipt)?;
        self.detached.record(&mut commands);
        if self.detached.is_checked() {
            self.detached.record_receipt(&mut commands);
            let this = std::ptr::from_ref(self).cast_mut().cast();
            // SAFETY: `report` takes a pointer to one of us.
            commands.add(|context| context.call(|stream| unsafe { sys::cuLaunchHostFunc(stream, Some(report), this) }));
        }
        commands.outcome.map(|()| true)
    }
}

/// A replay may still be about to report.
impl Drop for Capturable {
    fn drop(&mut self) {
        let cuda = &self.detached.call.gpu.driver;
        if self.detached.is_checked() && cuda.check_available().is_ok() {
            _ = cuda.block(None);
        }
    }
}
