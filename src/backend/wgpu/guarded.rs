//! A wgpu device whose failures are values. Left alone, wgpu panics on them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::channel::oneshot;
use parking_lot::Mutex;
use wgpu::{ErrorFilter, PollError, PollType, SubmissionIndex};

use crate::runtime::Answer;
use crate::{Error, Result};

/// Then the panic with which `Device::poll` meets a loss cannot be caught, and we do without it. A browser's never panics.
const ABORTS_ON_PANIC: bool = cfg!(all(panic = "abort", not(target_family = "wasm")));

/// A thread that sleeps in the driver wakes late, so short work is waited for awake.
const SPIN: Duration = Duration::from_micros(200);

pub(super) const UNMAPPABLE: &str = "it no longer maps buffers";
const POLL_INTERVAL: Duration = Duration::from_micros(100);

pub(super) struct Guarded {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub backend: wgpu::Backend,
    /// Not in a browser, nor where the device needs the same cores.
    spins: bool,
    lost: Arc<OnceLock<String>>,
    /// Error scopes that a browser has yet to answer.
    unanswered: Mutex<Vec<Answer>>,
}

impl Guarded {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let wgpu::AdapterInfo { backend, device_type, .. } = device.adapter_info();
        let spins = cfg!(not(target_family = "wasm")) && device_type != wgpu::DeviceType::Cpu;
        Self { device, queue, backend, spins, lost: Arc::default(), unanswered: Mutex::default() }
    }

    /// Takes the device's one callback for loss. Without it, loss shows when a buffer cannot be mapped.
    pub fn watch_for_loss(&self) {
        let lost = self.lost.clone();
        self.device.set_device_lost_callback(move |reason, message| {
            lost.get_or_init(|| format!("{reason:?} {message}").trim_end().into());
        });
    }

    pub fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(Error::DeviceLost(reason.clone())))
    }

    /// What declares the device lost for some reason, without holding on to it.
    pub fn loser(&self) -> impl Fn(&str) -> Error + use<> {
        let lost = self.lost.clone();
        move |reason| lose(&lost, reason)
    }

    /// Makes `calls` inside error scopes. A browser answers later, and then fails the next batch instead.
    pub fn call<T>(&self, calls: impl FnOnce(&wgpu::Device) -> T) -> Result<T> {
        let (value, mut answer) = self.scoped(calls);
        match (&mut answer).now_or_never() {
            Some(result) => result.or_else(|error| self.probe().and(Err(error)))?,
            None => self.unanswered.lock().push(answer),
        }
        Ok(value)
    }

    /// Why a mapped range is not there.
    pub fn unmapped(&self, error: wgpu::MapRangeError) -> Error {
        self.probe().err().unwrap_or_else(|| Error::caused(error.to_string(), error))
    }

    /// What `calls` return, and whether they worked.
    pub fn scoped<T>(&self, calls: impl FnOnce(&wgpu::Device) -> T) -> (T, Answer) {
        let [validation, internal, memory] = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.device.push_error_scope(filter));
        let value = calls(&self.device);
        // Lack of memory comes first, since it makes the calls after it invalid.
        let errors = [memory, internal, validation].map(wgpu::ErrorScopeGuard::pop);
        let answer = async {
            for error in errors {
                match error.await {
                    Some(wgpu::Error::OutOfMemory { .. }) => {
                        return Err(Error::OutOfMemory { requested: 0, reason: "the device's memory is full".into() });
                    }
                    #[cfg(not(target_family = "wasm"))]
                    Some(error) => return Err(Error::caused(error.to_string().trim_end().into(), error)),
                    // A browser's errors cannot cross threads, as ours must.
                    #[cfg(target_family = "wasm")]
                    Some(error) => return Err(Error::Driver(error.to_string().trim_end().into())),
                    None => {}
                }
            }
            Ok(())
        };
        (value, Box::pin(answer))
    }

    pub fn create_buffer(&self, label: &str, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        // A buffer for uploads starts mapped, because a browser cannot wait for that.
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
        self.call(|device| device.create_buffer(&descriptor)).map_err(|error| error.for_request(size))
    }

    pub fn take_unanswered(&self) -> Vec<Answer> {
        std::mem::take(&mut self.unanswered.lock())
    }

    /// Starts to map the first `bytes` of a valid, unmapped buffer. That ends when the device is polled.
    pub fn map(&self, buffer: &wgpu::Buffer, mode: wgpu::MapMode, bytes: u64) -> Answer {
        let (sender, receiver) = oneshot::channel();
        let ((), answer) = self.scoped(|_| buffer.map_async(mode, ..bytes, |result| _ = sender.send(result)));
        let lose = self.loser();
        Box::pin(async move {
            answer.await?;
            match receiver.await {
                Ok(Ok(())) => Ok(()),
                _ => Err(lose(UNMAPPABLE)),
            }
        })
    }

    /// Runs the callbacks of finished work, without waiting.
    pub fn poll(&self) -> Result<()> {
        if ABORTS_ON_PANIC { self.poll_by_submitting() } else { self.poll_with(PollType::Poll).map(drop) }
    }

    /// Waits until submission `index` has finished; with `None`, the latest. A browser returns at once.
    pub fn block(&self, index: Option<SubmissionIndex>) -> Result<()> {
        if ABORTS_ON_PANIC {
            return self.block_by_submitting();
        }
        if let Some(deadline) = self.spins.then(|| Instant::now() + SPIN) {
            while Instant::now() < deadline {
                if self.poll_with(PollType::Poll)? {
                    return Ok(());
                }
            }
        }
        self.poll_with(PollType::Wait { submission_index: index, timeout: None }).map(drop)
    }

    /// Whether all submitted work has finished.
    fn poll_with(&self, poll: PollType) -> Result<bool> {
        self.check_alive()?;
        // wgpu panics if the driver reports a loss here.
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(poll))) {
            Ok(Ok(status)) => self.check_alive().map(|()| status.is_queue_empty()),
            // That submission was refused, which its batch reports.
            Ok(Err(PollError::WrongSubmissionIndex(..))) => self.poll_with(PollType::wait_indefinitely()),
            Ok(Err(PollError::Timeout)) | Err(_) => Err(lose(&self.lost, "waiting for it failed")),
        }
    }

    /// Looks for a loss, of which wgpu tells only the device's one callback. A lost device refuses any mapping at once.
    fn probe(&self) -> Result<()> {
        let (size, usage) = (wgpu::MAP_ALIGNMENT, wgpu::BufferUsages::MAP_READ);
        let descriptor =
            wgpu::BufferDescriptor { label: Some("longstride probe"), size, usage, mapped_at_creation: false };
        let (probe, created) = self.scoped(|device| device.create_buffer(&descriptor));
        if created.now_or_never() == Some(Ok(()))
            && let Some(Err(_)) = self.map(&probe, wgpu::MapMode::Read, size).now_or_never()
        {
            return Err(lose(&self.lost, UNMAPPABLE));
        }
        self.check_alive()
    }

    /// A submission polls too, and does not panic.
    fn poll_by_submitting(&self) -> Result<()> {
        self.call(|_| self.queue.submit([]))?;
        self.probe()
    }

    fn block_by_submitting(&self) -> Result<()> {
        let (sender, mut receiver) = oneshot::channel();
        self.queue.on_submitted_work_done(|| _ = sender.send(()));
        loop {
            self.poll_by_submitting()?;
            if receiver.try_recv() != Ok(None) {
                return Ok(());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

fn lose(lost: &OnceLock<String>, reason: &str) -> Error {
    Error::DeviceLost(lost.get_or_init(|| reason.into()).clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_by_submitting_sees_finished_work_and_a_loss() {
        let gpu = crate::backend::tests::on_wgpu();
        let (device, queue) = gpu.driver.handles();
        let adopted = Guarded::new(device.clone(), queue.clone());
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let buffer = adopted.create_buffer("test", 8, usage).unwrap();
        queue.write_buffer(&buffer, 0, &[7; 8]);
        queue.submit([]);
        let mapping = adopted.map(&buffer, wgpu::MapMode::Read, 8);
        assert_eq!((adopted.block_by_submitting(), mapping.now_or_never()), (Ok(()), Some(Ok(()))));
        assert_eq!(*buffer.get_mapped_range(..).unwrap(), [7; 8]);
        device.destroy();
        assert!(matches!(adopted.block_by_submitting(), Err(Error::DeviceLost(_))));
    }
}
