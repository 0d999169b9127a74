//! Memory on the device, and pinned on the host. Both lie in one address space.

use std::cmp::Ordering;
use std::sync::Arc;

use cudarc::driver::sys;

use super::context::Context;
use crate::Result;
use crate::runtime::Purpose;

#[derive(Clone)]
pub(crate) struct Buffer {
    pub address: u64,
    /// `None` for memory that something else keeps alive.
    allocation: Option<Arc<Allocation>>,
}

struct Allocation {
    context: Arc<Context>,
    address: u64,
    /// The bytes that are pinned on the host; none for device memory.
    host_bytes: usize,
}

impl Buffer {
    pub(super) fn allocate(context: &Arc<Context>, purpose: Purpose, bytes: u64) -> Result<Self> {
        let size = usize::try_from(bytes).unwrap_or(usize::MAX);
        let (address, host_bytes) = if purpose == Purpose::Storage {
            // SAFETY: the call gets a place for its result.
            (context.get(|address| unsafe { sys::cuMemAlloc_v2(address, size) })?, 0)
        } else {
            // SAFETY: as above.
            let host = context.get(|host| unsafe { sys::cuMemHostAlloc(host, size, 0) })?;
            // SAFETY: these are the bytes just allocated. They must be initialised to be lent as a slice.
            unsafe { host.write_bytes(0, size) };
            (host as u64, size)
        };
        Ok(Self { address, allocation: Some(Arc::new(Allocation { context: context.clone(), address, host_bytes })) })
    }

    /// # Safety
    /// The bytes that plans are given of this buffer must be device memory for as long as their work runs.
    pub unsafe fn borrowed(address: u64) -> Self {
        Self { address, allocation: None }
    }

    /// The bytes of a buffer on the host; none of any other.
    pub(super) fn on_host(&self) -> *mut [u8] {
        let len = self.allocation.as_ref().map_or(0, |allocation| allocation.host_bytes);
        std::ptr::slice_from_raw_parts_mut(self.address as *mut u8, len)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Self { address, host_bytes, .. } = *self;
        // SAFETY: we allocated this, and the last handle to it is gone.
        self.context.release(move || unsafe {
            if host_bytes == 0 { sys::cuMemFree_v2(address) } else { sys::cuMemFreeHost(address as _) }
        });
    }
}

impl Ord for Buffer {
    fn cmp(&self, other: &Self) -> Ordering {
        self.address.cmp(&other.address)
    }
}

impl PartialOrd for Buffer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Eq for Buffer {}
