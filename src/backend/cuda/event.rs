//! Finding out how far the stream has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use cudarc::driver::sys::{self, CUresult};

use super::context::{Context, Handle};
use crate::Result;

/// A place in the stream.
pub(crate) struct Event {
    context: Arc<Context>,
    handle: Handle<sys::CUevent>,
    /// Spares asking the driver again.
    awaited: AtomicBool,
}

impl Event {
    pub(super) fn record(context: &Arc<Context>) -> Result<Arc<Self>> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the call gets a place for its result.
        let create = || context.get(|event| unsafe { sys::cuEventCreate(event, flags) }).map(Handle);
        let handle = context.spare_events.lock().pop().map_or_else(create, Ok)?;
        let event = Arc::new(Self { context: context.clone(), handle, awaited: AtomicBool::new(false) });
        // SAFETY: nothing else holds the event.
        context.call(|stream| unsafe { sys::cuEventRecord(handle.0, stream) }).map(|()| event)
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event lives as long as we do.
        self.context.call(|_| unsafe { sys::cuEventSynchronize(self.handle.0) })?;
        self.awaited.store(true, Ordering::Release);
        Ok(())
    }

    pub fn poll(&self) -> Poll<Result<()>> {
        if self.awaited.load(Ordering::Acquire) {
            return Poll::Ready(Ok(()));
        }
        let mut reached = true;
        // SAFETY: the event lives as long as we do.
        self.context.call(|_| match unsafe { sys::cuEventQuery(self.handle.0) } {
            CUresult::CUDA_ERROR_NOT_READY => {
                reached = false;
                CUresult::CUDA_SUCCESS
            }
            status => status,
        })?;
        if reached { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.context.spare_events.lock().push(self.handle);
    }
}
