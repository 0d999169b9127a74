//! A CUDA context and the one stream that we use in it, whose failures are values.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::{OnceLock, Weak};

use cudarc::driver::result::DriverError;
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use parking_lot::Mutex;

use super::graph::Progress;
use super::unavailable;
use crate::{Error, Result};

pub(super) const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// CUDA 12.0, which has every function that we call.
const OLDEST_VERSION: c_int = 12_000;

/// A handle that the driver lets any thread use.
#[derive(Clone, Copy)]
pub(super) struct Handle<T>(pub T);

impl<T> Handle<T> {
    /// A closure that calls this takes the whole handle along, and so can go to another thread.
    pub fn raw(self) -> T {
        self.0
    }
}

// SAFETY: the driver's calls are thread-safe, and its handles are tied to a context, not to a thread.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<*mut T> {}

/// Frees something that the stream has finished with.
type Release = Box<dyn FnOnce() -> CUresult + Send>;

pub(crate) struct Context {
    pub(super) context: Handle<sys::CUcontext>,
    pub(super) stream: Handle<sys::CUstream>,
    /// The GPU whose primary context we hold and made the stream in; `None` if both are an engine's.
    retained: Option<sys::CUdevice>,
    lost: OnceLock<String>,
    pub(super) spare_events: Mutex<Vec<Handle<sys::CUevent>>>,
    /// There is one for as long as a call could be captured. Until the first, steps need no lock to see that.
    pub(super) progress: OnceLock<Mutex<Weak<Progress>>>,
    /// What was dropped during a capture, which waiting or freeing would have ended.
    deferred: Mutex<Vec<Release>>,
}

/// Starts the driver and returns its version of CUDA. Without one, any other call into cudarc would panic.
pub(super) fn start_driver() -> Result<c_int> {
    let install = "install NVIDIA's driver 525 or newer (in a container, start it with access to the GPU)";
    // SAFETY: NVIDIA's driver may be loaded at any time.
    let library = unsafe { libloading::Library::new(DRIVER) };
    let _held = library.map_err(|_| unavailable(format!("{DRIVER} was not found; {install}")))?;
    // SAFETY: every driver has this function, and it needs no initialisation.
    let version = output(|version| unsafe { sys::cuDriverGetVersion(version) }).unwrap_or(0);
    if version < OLDEST_VERSION {
        return Err(unavailable(format!(
            "the driver is for CUDA {}.{}; {install}",
            version / 1000,
            version % 1000 / 10
        )));
    }
    // SAFETY: it takes no pointer.
    let started = unsafe { sys::cuInit(0) }.result();
    started.map_err(|error| unavailable(format!("{}; {install}", describe(error))))?;
    Ok(version)
}

impl Context {
    /// A stream of our own, in the context that the first GPU shares with CUDA's runtime. The driver must be started.
    pub fn open() -> Result<Self> {
        let failed = |error| unavailable(describe(error));
        // SAFETY: each call gets a place for its result.
        let (device, context) = unsafe {
            let device = output(|device| sys::cuDeviceGet(device, 0)).map_err(failed)?;
            (device, output(|context| sys::cuDevicePrimaryCtxRetain(context, device)).map_err(failed)?)
        };
        let mut opened = Self::new(context, null_mut(), Some(device));
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: as above.
        opened.stream = Handle(opened.get(|stream| unsafe { sys::cuStreamCreate(stream, flags) })?);
        Ok(opened)
    }

    /// # Safety
    /// `stream` must be null or belong to `context`, and both must outlive the result. The driver must be started.
    pub unsafe fn adopt(context: sys::CUcontext, stream: sys::CUstream) -> Result<Self> {
        const PER_THREAD: usize = 2;
        if context.is_null() {
            return Err(Error::invalid("context", "it is null"));
        }
        if stream.addr() == PER_THREAD {
            return Err(Error::invalid("stream", "CU_STREAM_PER_THREAD is not one stream; create one, or pass null"));
        }
        Ok(Self::new(context, stream, None))
    }

    fn new(context: sys::CUcontext, stream: sys::CUstream, retained: Option<sys::CUdevice>) -> Self {
        let (lost, spare_events, progress, deferred) = Default::default();
        Self { context: Handle(context), stream: Handle(stream), retained, lost, spare_events, progress, deferred }
    }

    /// Makes a `call`, which is given our stream, in our context. The thread's own context is put back after it.
    pub fn call(&self, call: impl FnOnce(sys::CUstream) -> CUresult) -> Result<()> {
        self.inside(|| call(self.stream.0).result())
    }

    /// As [`Self::call`], for one that writes its result through a pointer.
    pub fn get<T>(&self, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
        self.inside(|| output(call))
    }

    fn inside<T>(&self, calls: impl FnOnce() -> Result<T, DriverError>) -> Result<T> {
        // SAFETY: the context lives as long as we do.
        let result = unsafe { sys::cuCtxPushCurrent_v2(self.context.0) }.result().and_then(|()| {
            let result = calls();
            // SAFETY: this pops what was pushed above.
            output(|popped| unsafe { sys::cuCtxPopCurrent_v2(popped) }).and(result)
        });
        result.map_err(|error| self.interpret(error))
    }

    fn interpret(&self, error: DriverError) -> Error {
        use CUresult::*;
        match error.0 {
            CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory { requested: 0, reason: "CUDA has no more".into() },
            // A context does not recover from these.
            CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_MISALIGNED_ADDRESS
            | CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_CONTEXT_IS_DESTROYED
            | CUDA_ERROR_DEINITIALIZED => Error::DeviceLost(self.lost.get_or_init(|| describe(error)).clone()),
            _ => Error::caused(describe(error), error),
        }
    }

    pub fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(Error::DeviceLost(reason.clone())))
    }

    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream lives as long as we do.
        let status = self.get(|status| unsafe { sys::cuStreamIsCapturing(self.stream.0, status) })?;
        Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as we do.
        self.call(|stream| unsafe { sys::cuStreamSynchronize(stream) })
    }

    /// Frees something once the stream has finished with it. Nobody can be told of a failure, and later calls meet it.
    pub fn release(&self, free: impl FnOnce() -> CUresult + Send + 'static) {
        self.deferred.lock().push(Box::new(free));
        self.release_deferred();
    }

    /// Frees all that waits for it, unless a graph is being captured.
    pub fn release_deferred(&self) {
        if self.deferred.lock().is_empty() || self.is_capturing() == Ok(true) {
            return;
        }
        let releases = std::mem::take(&mut *self.deferred.lock());
        _ = self.synchronize();
        releases.into_iter().for_each(|free| _ = self.call(|_| free()));
    }

    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<c_int> {
        let device = self.device()?;
        // SAFETY: the call gets a place for its result.
        self.get(|value| unsafe { sys::cuDeviceGetAttribute(value, attribute, device) })
    }

    pub fn name(&self) -> Result<String> {
        let device = self.device()?;
        self.inside(|| cudarc::driver::result::device::get_name(device))
    }

    fn device(&self) -> Result<sys::CUdevice> {
        // SAFETY: the call gets a place for its result.
        self.get(|device| unsafe { sys::cuCtxGetDevice(device) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.release_deferred();
        // Work from before a capture that is still open may use the rest.
        std::mem::forget(std::mem::take(self.deferred.get_mut()));
        for event in std::mem::take(self.spare_events.get_mut()) {
            // SAFETY: we made it, and the driver keeps it for as long as the stream needs it.
            _ = self.call(|_| unsafe { sys::cuEventDestroy_v2(event.0) });
        }
        let Some(device) = self.retained else { return };
        if !self.stream.0.is_null() {
            _ = self.synchronize();
            // SAFETY: we made the stream, and nothing is left that could use it.
            _ = self.call(|stream| unsafe { sys::cuStreamDestroy_v2(stream) });
        }
        // SAFETY: this undoes our one retain.
        _ = unsafe { sys::cuDevicePrimaryCtxRelease_v2(device) };
    }
}

/// What a function of the driver writes through its pointer.
fn output<T>(call: impl FnOnce(*mut T) -> CUresult) -> Result<T, DriverError> {
    let mut value = std::mem::MaybeUninit::uninit();
    call(value.as_mut_ptr()).result()?;
    // SAFETY: every caller passes the pointer to the driver, which sets it when it succeeds.
    Ok(unsafe { value.assume_init() })
}

fn describe(error: DriverError) -> String {
    format!("{} ({:?})", error.error_string().map_or("an error".into(), CStr::to_string_lossy), error.0)
}
