//! What an invocation of the gathering kernel owns, and the work that this takes.

use super::reach::Cover;
use crate::kernel::{CACHE_LINE, Power, SECTOR, Share, VEC4};
use crate::plan::device::Work;
use crate::plan::ir::{Job, Side, len};

/// Invocations whose accesses reach memory together.
const WARP: u64 = 32;

/// To find the address of a load or a store along every axis.
const INSTRUCTIONS_PER_ADDRESS: u64 = 18;

/// Each element of a microtile past so many takes registers from other invocations, and costs this fraction.
const FREE_ELEMENTS: u64 = 16;
const REGISTER_PRESSURE: f64 = 0.02;

/// One axis of a tile, cut into microtiles.
pub struct MicrotileAxis {
    pub axis: usize,
    pub len: u64,
    pub width: u64,
    /// The width, or one more where runs can start in the middle of a word.
    pub elements: u64,
    pub windowed: bool,
    pub cover: Cover,
}

impl MicrotileAxis {
    pub fn microtiles(&self) -> u64 {
        self.len.div_ceil(self.width)
    }
}

/// One way to cut a tile into microtiles.
pub struct Microtile<'a> {
    pub axes: Vec<&'a MicrotileAxis>,
    /// A run is the part of a microtile that is adjacent in the output. It passes through so many axes.
    pub run_rank: usize,
    pub store_items: u64,
}

impl Microtile<'_> {
    pub fn product(&self, factor: impl Fn(&MicrotileAxis) -> u64) -> u64 {
        self.axes.iter().map(|axis| factor(axis)).fold(1, u64::saturating_mul)
    }

    /// The planes that are read at once.
    pub fn items(&self) -> u64 {
        if self.axes[0].windowed { 1 } else { self.axes[0].elements }
    }

    /// That of the whole tile. The instructions follow the statements of the shader.
    pub fn work(&self, job: &Job, share: Share) -> Work {
        let each = self.arithmetic(share) + self.reading(job) + self.writing(job.y().size());
        let pressure = 1.0 + REGISTER_PRESSURE * self.product(|axis| axis.width).saturating_sub(FREE_ELEMENTS) as f64;
        each * (pressure * self.product(MicrotileAxis::microtiles) as f64) + Work::streaming(job.bytes())
    }

    fn arithmetic(&self, share: Share) -> Work {
        let (windows, terms) = (self.product(|axis| axis.cover.read), self.product(|axis| axis.cover.terms));
        let placing = self.axes.iter().map(|axis| match share {
            _ if axis.cover.periodic => 8 + 4 * axis.cover.read,
            // The windows are searched for, and each element is tested against them.
            Share::Named => 25 + 10 * axis.cover.read,
            _ => 25 + (20 + 2 * axis.elements) * axis.cover.read,
        });
        let adding = match share {
            Share::Named => {
                let searched = self.axes.iter().filter(|axis| !axis.cover.periodic).count() as u64;
                let rank = self.axes.iter().filter(|axis| axis.windowed).count() as u64;
                let checked = self.product(|axis| len(&axis.cover.owned).min(axis.cover.read));
                (3 + 2 * searched) * terms + 2 * windows + 10 * rank * checked
            }
            Share::Lp(Power::Other) => 30 * terms,
            Share::Lp(_) => 8 * terms + 16 * (windows + self.product(|axis| axis.elements)),
            Share::ByConstant | Share::ByCount => terms + 8 * windows,
        };
        Work::instructions(20 + placing.sum::<u64>() + adding)
    }

    /// The axes along which neighbouring invocations continue each other's accesses, if those pass through `rank`.
    fn continued(&self, rank: usize) -> &[&MicrotileAxis] {
        &self.axes[..rank + self.axes[rank..].iter().take_while(|axis| axis.width == 1).count()]
    }

    /// The separate stretches of memory that such an access of a warp has.
    fn stretches(&self, rank: usize) -> u64 {
        WARP.div_ceil(self.continued(rank).iter().map(|axis| axis.microtiles()).product())
    }

    fn reading(&self, job: &Job) -> Work {
        let (first, planes, windows) = (self.axes[0], self.items(), self.product(|axis| axis.cover.read));
        let operands = job.operands.iter().filter(|operand| operand.side == Side::Taps).map(|operand| {
            let loads = windows / planes * (planes * operand.size()).div_ceil(VEC4);
            let spacing = operand.strides[first.axis].unsigned_abs() * operand.size() * first.cover.step;
            let cache_lines = (WARP * spacing / CACHE_LINE).max(self.stretches(1)).min(WARP) + 1;
            Work {
                accesses: loads as f64,
                cache_lines: (loads * cache_lines) as f64 / WARP as f64,
                ..Work::instructions(loads * INSTRUCTIONS_PER_ADDRESS + windows * operand.size() / 2)
            }
        });
        operands.fold(Work::default(), |all, work| all + work)
    }

    fn writing(&self, size: u64) -> Work {
        let (elements, run) = (self.product(|axis| axis.width), &self.axes[..self.run_rank]);
        let run_len: u64 = run.iter().map(|axis| axis.width).product();
        let (sectors, stretches) = ((WARP * run_len * size / SECTOR).min(WARP), self.stretches(self.run_rank));
        let row_bytes = self.continued(self.run_rank).iter().map(|axis| axis.len).product::<u64>() * size;
        // A run of several stores leaves each sector partly filled, and so does a row that ends inside one.
        let strided = if run_len > self.store_items { sectors } else { 0 };
        let row_ends = if row_bytes.is_multiple_of(SECTOR) { 0 } else { 4 * stretches };
        let store = Work {
            accesses: 1.0,
            cache_lines: (sectors + stretches) as f64 / WARP as f64,
            partial_stores: (strided + row_ends) as f64 / WARP as f64,
            ..Work::instructions(INSTRUCTIONS_PER_ADDRESS)
        };
        let mut work = store * (elements / self.store_items) as f64;
        let last = &run[self.run_rank - 1];
        if last.elements > last.width {
            // Each row has a word in common with its neighbour, which is cleared and then set.
            work.instructions += 5.0 * elements as f64;
            work.atomics = 2.0 * (elements / run_len) as f64 / last.microtiles() as f64;
        }
        work
    }
}
