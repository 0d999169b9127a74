//! Two jobs that pass their values through scratch.

use crate::plan::device::Work;
use crate::plan::ir::{Cut, Job, Side, len};
use crate::plan::tile::{Offer, Stages, Tile};

/// What a pass takes for each byte that it moves, before it has been planned. With this, passes and a stencil break even
/// where they do on an H100, between `pool/sppf-5x5` and `pool/spp-13x13`.
const INSTRUCTIONS_PER_BYTE: u64 = 13;

/// The first writes to the next scratch buffer, and the second reads from there.
pub struct Passes(pub [Job; 2]);

impl Passes {
    /// The bytes in scratch.
    pub fn between(&self) -> u64 {
        let first = &self.0[0];
        first.y().bytes(&first.axes)
    }

    pub fn visits(&self) -> u64 {
        self.0[0].visits().saturating_add(self.0[1].visits())
    }

    pub fn stages(self, tile: &Tile) -> Stages {
        let mut stages = Stages::new(tile.scratch);
        stages.buffer(self.between());
        self.0.into_iter().for_each(|pass| stages.job(pass));
        stages
    }

    /// The offer of passes that have the axes of the tile, or of a cut if their scratch is too large.
    pub fn offer(self, tile: &Tile) -> Option<Offer> {
        let (job, first, work) = (tile.job, &self.0[0], work(tile.job, self.between()));
        if self.between() <= tile.scratch.room() {
            return Some(Offer::stages(work, self.stages(tile)));
        }
        let axis = first.axes_by_span(first.y()).into_iter().find(|&axis| len(&job.axes[axis].results) > 1)?;
        Some(Offer::cut(work, Cut::middle(job, axis, Side::Results)))
    }
}

/// An estimate for `job` in two passes with so many bytes `between` them.
pub fn work(job: &Job, between: u64) -> Work {
    let bytes = job.bytes().saturating_add(between.saturating_mul(2));
    Work { dispatches: 2.0, ..Work::streaming(bytes) } + Work::instructions(bytes.saturating_mul(INSTRUCTIONS_PER_BYTE))
}
