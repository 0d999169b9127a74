//! Noticing that the parameters of a program never reached the device.
//!
//! They go through the queue, in a command buffer of wgpu's own that Metal can kill in silence. A program without them
//! would give wrong results on every later run, so that loses the device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use wgpu::{Buffer, BufferUsages};

use super::Commands;
use super::guarded::Guarded;
use crate::Result;
use crate::runtime::{Answer, MARK_BYTES};

const COUNT_BYTES: u64 = size_of::<u64>() as u64;

/// The count's place in a receipt, which the marks of a batch never reach.
const COUNT_START: u64 = MARK_BYTES - COUNT_BYTES;

/// The number of programs whose parameters have been sent, which goes to the device after each.
pub(super) struct ParameterCount {
    on_device: Buffer,
    sent: Mutex<u64>,
    arrived: Arc<AtomicU64>,
}

impl ParameterCount {
    pub fn new(guarded: &Guarded) -> Result<Self> {
        let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let on_device = guarded.create_buffer("longstride programs", COUNT_BYTES, usage)?;
        Ok(Self { on_device, sent: Mutex::new(0), arrived: Arc::default() })
    }

    /// Follows the parameters that have just been written to the queue.
    pub fn add(&self, guarded: &Guarded) -> Result<()> {
        let mut sent = self.sent.lock();
        guarded.call(|_| guarded.queue.write_buffer(&self.on_device, 0, &(*sent + 1).to_le_bytes()))?;
        *sent += 1;
        Ok(())
    }

    /// Copies the count to `receipt` if it is in doubt. The answer may be awaited once that has been fetched.
    pub fn ask(&self, guarded: &Guarded, commands: &mut Commands, receipt: &Buffer) -> Option<Answer> {
        let (sent, arrived) = (*self.sent.lock(), self.arrived.clone());
        // A browser reports killed work itself, and lends mapped bytes only once.
        if cfg!(target_family = "wasm") || arrived.load(Relaxed) >= sent {
            return None;
        }
        commands.encoder().copy_buffer_to_buffer(&self.on_device, 0, receipt, COUNT_START, COUNT_BYTES);
        let (receipt, lose) = (receipt.clone(), guarded.loser());
        Some(Box::pin(async move {
            let count =
                receipt.get_mapped_range(COUNT_START..MARK_BYTES).map_or(0, |it| bytemuck::pod_read_unaligned(&it));
            if count < sent {
                return Err(lose("it dropped the parameters of a kernel, as a watchdog or a reset of the GPU does"));
            }
            arrived.fetch_max(count, Relaxed);
            Ok(())
        }))
    }
}

#[cfg(test)]
mod tests {
    use crate::runtime::{Storage, Waiting};
    use crate::{DType, Error};

    #[test]
    fn parameters_that_never_arrive_lose_the_device() {
        let gpu = crate::backend::tests::on_wgpu();
        let storage = Storage::allocate(&gpu, DType::U32, 1).unwrap();
        let clear = || {
            storage.clear(4).and_then(|()| pollster::block_on(gpu.settle(Waiting::Block))).and_then(|()| gpu.flush())
        };
        let count = &gpu.driver.marks.parameters;
        assert_eq!(count.add(&gpu.driver.guarded).and_then(|()| clear()), Ok(()));
        *count.sent.lock() += 1;
        assert!(matches!(clear(), Err(Error::DeviceLost(text)) if text.contains("parameters")));
    }
}
