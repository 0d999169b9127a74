//! The words in which launches report bad indices, until they are read.
//!
//! Each checked call takes the next slot of a page. A page is read when the user asks, or when it is full.

use std::iter::zip;
use std::sync::Arc;

use burn::backend::fusion::stream::StreamId;
use burn_cubecl::cubecl::server::Handle;
use longstride::export::{ExportedPlan, STATUS_BYTES};

use super::launcher::Launcher;
use crate::{Error, Result};

/// Reading a full page waits for the GPU, so that should be rare. A page has 1 MiB.
const SLOTS: usize = 4096;

/// Each thread has a stream, and threads come and go.
const MOST_PAGES: usize = 32;

#[derive(Default)]
pub struct Statuses {
    /// One for each stream, since a read follows only the writes of its own. The oldest is first.
    pages: Vec<Page>,
    first_error: Option<Error>,
}

struct Page {
    stream: StreamId,
    memory: Handle,
    /// The plan that reports in each slot.
    plans: Vec<Arc<ExportedPlan>>,
}

impl Statuses {
    /// Zeros for one run of `plan` in the current stream.
    pub fn slot(&mut self, launcher: &Launcher, plan: &Arc<ExportedPlan>) -> Result<Handle> {
        if launcher.client.is_capturing() {
            return Err(Error::Burn("it is capturing a graph, whose replays could not report a bad index".into()));
        }
        let stream = StreamId::current();
        let own = match self.pages.iter().position(|page| page.stream == stream) {
            Some(own) if self.pages[own].plans.len() < SLOTS => own,
            full => {
                if let Some(retired) = full.or((self.pages.len() == MOST_PAGES).then_some(0)) {
                    self.retire(launcher, retired);
                }
                self.pages.push(Page { stream, memory: launcher.zeros(SLOTS * STATUS_BYTES)?, plans: Vec::new() });
                self.pages.len() - 1
            }
        };
        let page = &mut self.pages[own];
        let start = page.plans.len() * STATUS_BYTES;
        page.plans.push(plan.clone());
        Ok(page.memory.clone().offset_start(start as u64))
    }

    /// Nobody is waiting for an error here, so one is also logged.
    fn retire(&mut self, launcher: &Launcher, page: usize) {
        if let Err(error) = self.pages.remove(page).read(launcher) {
            log::error!("{error}; longstride_burn::sync will return this");
            self.first_error.get_or_insert(error);
        }
    }

    /// Waits for all checked calls, and fails with the first error since the last time.
    pub fn take_error(&mut self, launcher: &Launcher) -> Result<()> {
        let pages = std::mem::take(&mut self.pages);
        self.first_error.take().map_or(Ok(()), Err)?;
        pages.into_iter().try_for_each(|page| page.read(launcher))
    }
}

impl Page {
    fn read(self, launcher: &Launcher) -> Result<()> {
        let used = self.memory.offset_end(((SLOTS - self.plans.len()) * STATUS_BYTES) as u64);
        let bytes = self.stream.executes(|| launcher.client.read_one(used)).map_err(Error::of_burn)?;
        let error = zip(&self.plans, bytes.as_chunks().0).find_map(|(plan, status)| plan.error(status));
        error.map_or(Ok(()), |error| Err(error.into()))
    }
}
