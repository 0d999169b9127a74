//! Counts compilations and times submissions, through the library's `tracing` spans.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use longstride::wgpu;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// What has been seen since it was last taken.
#[derive(Default)]
pub struct Seen {
    pub compiled: u32,
    pub longest_submission: Duration,
}

static SEEN: Mutex<Seen> = Mutex::new(Seen { compiled: 0, longest_submission: Duration::ZERO });

pub fn take() -> Seen {
    std::mem::take(&mut SEEN.lock().unwrap())
}

/// Waits for each submission to this device, so that it is timed alone.
pub struct Watcher(pub Option<wgpu::Device>);

const COMPILE: u64 = 1;
const SUBMIT: u64 = 2;

impl Subscriber for Watcher {
    fn enabled(&self, span: &Metadata) -> bool {
        ["compile", "submit"].contains(&span.name())
    }

    fn new_span(&self, span: &Attributes) -> Id {
        Id::from_u64(if span.metadata().name() == "compile" { COMPILE } else { SUBMIT })
    }

    fn exit(&self, span: &Id) {
        let (mut seen, start) = (SEEN.lock().unwrap(), Instant::now());
        if span.into_u64() == COMPILE {
            seen.compiled += 1;
        } else if let Some(device) = &self.0 {
            _ = device.poll(wgpu::PollType::wait_indefinitely());
            seen.longest_submission = seen.longest_submission.max(start.elapsed());
        }
    }

    fn enter(&self, _: &Id) {}
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event) {}
}
