//! The key of `traversal/sort.wgsl`, and the sorting networks that it unrolls.

use std::fmt;

use minijinja::{Value, context};
use serde::Serialize;

use super::accessor::{Holds, WORD};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Sort {
    #[serde(flatten)]
    pub step: SortStep,
    pub workgroup: u64,
    /// The entries that an invocation holds at once, and those of them that it loads as one run.
    pub held: u64,
    pub run: u64,
    /// The words of an entry.
    pub words: u64,
    pub source: SortSource,
    /// Present if the step reads or writes tensors.
    pub lines: Option<SortedLines>,
}

/// Each is a file in `shaders/sort`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(crate) enum SortStep {
    MergeSort {
        /// A line has more entries than its team holds.
        in_rounds: bool,
    },
    Select {
        digit_bits: u32,
    },
    Count,
    Scan,
    Place {
        /// Otherwise it adds up the counts of the other boxes by itself.
        scanned: bool,
    },
    /// Sorts each box by itself on all digits, in the place of the three steps above.
    Local,
    /// Finds the range of each segment.
    Ranges,
    Merge,
}

/// Where the entries of a line come from. `sort/source.wgsl` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SortSource {
    Elements,
    Blocks,
    Entries,
    Indices,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct SortedLines {
    /// The name of the elements' type.
    pub element: &'static str,
    pub descending: bool,
    /// The axes that number the lines.
    pub rank: usize,
    /// Positions are stored in 64 bits.
    pub long_positions: bool,
}

/// An array of entries of so many words.
pub(crate) fn entries_of(words: u64) -> Holds {
    Holds::Plain(["u32", "vec2<u32>", "vec3<u32>"][words as usize - 1], words.next_power_of_two() * WORD)
}

/// Batcher's odd-even merge sort of `len` values. Each comparison moves the earlier value to the first of its places.
pub(crate) fn sorting_network(len: u64) -> Vec<(u64, u64)> {
    let mut comparisons = Vec::new();
    for sorted in powers_of_two_below(len) {
        for distance in powers_of_two_below(2 * sorted).rev() {
            let starts_pair = |&low: &u64| (low & distance == 0) == (distance == sorted);
            let in_one_merge = |&low: &u64| low / (2 * sorted) == (low + distance) / (2 * sorted);
            let lows = (0..len - distance).filter(starts_pair).filter(in_one_merge);
            comparisons.extend(lows.map(|low| (low, low + distance)));
        }
    }
    comparisons
}

/// The same for a bitonic sequence, whose `len` is a power of two.
fn bitonic_network(len: u64) -> Vec<(u64, u64)> {
    let stage = |distance: u64| (0..len).filter(move |low| low & distance == 0).map(move |low| (low, low + distance));
    powers_of_two_below(len).rev().flat_map(stage).collect()
}

fn powers_of_two_below(end: u64) -> impl DoubleEndedIterator<Item = u64> {
    (0..end.next_power_of_two().ilog2()).map(|power| 1 << power)
}

impl Sort {
    pub(super) fn networks(&self) -> Value {
        context! { sorting => sorting_network(self.held), bitonic => bitonic_network(self.held) }
    }
}

impl fmt::Display for Sort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.step {
            SortStep::MergeSort { .. } => "MergeSort",
            SortStep::Select { .. } => "Select",
            SortStep::Count => "Count",
            SortStep::Scan => "Scan",
            SortStep::Place { .. } => "Place",
            SortStep::Local => "Local",
            SortStep::Ranges => "Ranges",
            SortStep::Merge => "Merge",
        };
        write!(f, "Sort {name}")
    }
}

#[cfg(test)]
mod tests {
    /// A network that sorts all lists of zeros and ones sorts any list.
    #[test]
    fn networks_of_any_length_sort() {
        for len in 1..=16 {
            let network = super::sorting_network(len);
            for mut bits in 0..1u32 << len {
                let ones = bits.count_ones();
                for (low, high) in &network {
                    if bits >> low & 1 > bits >> high & 1 {
                        bits ^= 1 << low | 1 << high;
                    }
                }
                assert_eq!(bits, ((1 << ones) - 1) << (len as u32 - ones), "{len} values");
            }
        }
    }
}
