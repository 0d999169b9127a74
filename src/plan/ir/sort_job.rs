//! A job that sorts lines.
//!
//! Its last axis is the line, whose results are the ranks that are kept. The others number the lines, and there is at
//! least one. `x` has the elements, `y` gets them in order if it is there, and `y1` gets their positions. Those are
//! looked up in `x1` if it is there.

use std::ops::Deref;

use super::axis::Axis;
use super::job::Job;
use super::operand::Operand;
use super::pattern::{Pattern, Sorting};
use super::window::len;
use crate::kernel::WORD;

#[derive(Clone, Copy)]
pub struct SortJob<'a> {
    pub job: &'a Job,
    pub sorting: Sorting,
}

impl Deref for SortJob<'_> {
    type Target = Job;

    fn deref(&self) -> &Job {
        self.job
    }
}

impl Job {
    pub fn as_sort(&self) -> Option<SortJob<'_>> {
        let Pattern::Sort(sorting) = self.pattern else { return None };
        Some(SortJob { job: self, sorting })
    }
}

impl SortJob<'_> {
    /// The number of the line's axis.
    pub fn along(&self) -> usize {
        self.axes.len() - 1
    }

    pub fn line(&self) -> &Axis {
        &self.axes[self.along()]
    }

    pub fn lines(&self) -> u64 {
        self.results() / self.kept()
    }

    pub fn line_len(&self) -> u64 {
        len(&self.line().taps)
    }

    pub fn kept(&self) -> u64 {
        len(&self.line().results)
    }

    /// The elements of each line that have to be looked at.
    pub fn candidates(&self) -> u64 {
        self.sorting.block.map_or(self.line_len(), |block| self.kept() * block + self.line_len() % block)
    }

    /// The bits of a position. Those of the padding are all ones, and so above any other.
    pub fn position_bits(&self) -> u32 {
        self.line_len().ilog2() + 1
    }

    /// The words that a key and a position take.
    pub fn entry_words(&self) -> u64 {
        (8 * self.sorting.dtype.size() + u64::from(self.position_bits())).div_ceil(8 * WORD)
    }

    /// Whether neighbouring lines lie nearer in `operand` than the elements of one.
    pub fn interleaves(&self, operand: &Operand) -> bool {
        let along = operand.strides[self.along()].unsigned_abs();
        let nearer = |(len, stride): (u64, i64)| len > 1 && stride != 0 && stride.unsigned_abs() < along;
        len(self.line().range(operand.side)) > 1 && operand.steps(&self.axes).any(nearer)
    }
}
