//! The elements of one layout that another does not address.

use std::cmp::Reverse;

use super::overlap::gcd;
use super::{Layout, MAX_RANK, PerDim};

/// Slices, permutations and flips of one tensor take a few cuts for each dimension.
const MAX_CUTS: u32 = 1 << 10;

/// Where a layout lies, seen from another.
enum Relation {
    Inside,
    Outside,
    /// It may lie on both sides, and is best cut before coordinate `at` of `dim`.
    Across {
        dim: usize,
        at: u64,
    },
    /// Along `dim`, it meets the other in the same way after every `period` steps.
    Periodic {
        dim: usize,
        period: u64,
    },
}

impl Layout {
    /// The same set of elements, with rising addresses, falling strides and as few dimensions as those allow.
    pub fn as_set(&self) -> Self {
        if self.is_empty() {
            return Self::run(0..0);
        }
        let moving = self.dims().filter(|&(len, stride)| len > 1 && stride != 0);
        let mut dims: PerDim<_> = moving.map(|(len, stride)| (len, stride.abs())).collect();
        dims.sort_by_key(|&(_, stride)| Reverse(stride));
        let mut merged = PerDim::<(u64, i64)>::new();
        for (len, stride) in dims {
            match merged.last_mut() {
                Some(outer) if outer.1 == len as i64 * stride => *outer = (outer.0 * len, stride),
                _ => merged.push((len, stride)),
            }
        }
        let (shape, strides) = merged.into_iter().unzip();
        Self { shape, strides, offset: self.span().start }
    }

    /// Layouts that hold all elements which `other` does not address, and no more unless that takes too many cuts.
    pub fn without(&self, other: &Self) -> Vec<Self> {
        let (mut kept, mut pairs) = (Vec::new(), vec![(self.as_set(), vec![other.as_set()])]);
        // Each part comes with the pieces of `other` that have yet to be taken from it.
        for _ in 0..MAX_CUTS {
            let Some((part, mut holes)) = pairs.pop() else { break };
            let Some(hole) = holes.pop() else {
                kept.push(part.as_set());
                continue;
            };
            if !part.overlaps(&hole) {
                pairs.push((part, holes));
                continue;
            }
            if let Some(dim) = hole.interleaved_dim() {
                holes.extend(hole.cut(dim, hole.shape[dim] / 2).map(|half| half.as_set()));
                pairs.push((part, holes));
                continue;
            }
            let pieces = match part.relation_to(&hole) {
                Relation::Inside => continue,
                Relation::Outside => {
                    pairs.push((part, holes));
                    continue;
                }
                Relation::Across { dim, at } => part.cut(dim, at),
                Relation::Periodic { dim, period } => part.fold(dim, period),
            };
            holes.push(hole);
            pairs.extend(pieces.into_iter().filter(|piece| !piece.is_empty()).map(|piece| (piece, holes.clone())));
        }
        if pairs.is_empty() { kept } else { vec![self.as_set()] }
    }

    /// A dimension of a set whose steps are shorter than what the later ones reach.
    fn interleaved_dim(&self) -> Option<usize> {
        (0..self.rank()).find(|&dim| self.strides[dim] <= self.reach_from(dim + 1))
    }

    /// The distance that the dimensions of a set cover, from `first` on.
    fn reach_from(&self, first: usize) -> i64 {
        self.dims().skip(first).map(|(len, stride)| (len as i64 - 1) * stride).sum()
    }

    /// Follows our addresses through the dimensions of `other`: first within its span, then within one of its rows,
    /// and so on down to one element. Both have positive strides, and `other` has no interleaved dimension.
    fn relation_to(&self, other: &Self) -> Relation {
        let mut first = self.offset as i64 - other.offset as i64;
        let mut steps = self.strides.clone();
        for level in 0..=other.rank() {
            let (last, end) = (first + self.reach_by(&steps), other.reach_from(level) + 1);
            if last < 0 || first >= end {
                return Relation::Outside;
            }
            if first < 0 || last >= end {
                return self.cut_before(if first < 0 { 0 } else { end }, last, &steps);
            }
            let Some(&row) = other.strides.get(level) else { break };
            first %= row;
            steps.iter_mut().for_each(|step| *step %= row);
            let last = first + self.reach_by(&steps);
            if last >= row {
                let dim = self.widest(&steps);
                let period = (row / gcd(row, steps[dim])) as u64;
                let repeats = self.shape[dim] >= 2 * period && self.rank() < MAX_RANK;
                return if repeats { Relation::Periodic { dim, period } } else { self.cut_before(row, last, &steps) };
            }
        }
        Relation::Inside
    }

    fn reach_by(&self, steps: &[i64]) -> i64 {
        self.shape.iter().zip(steps).map(|(&len, step)| (len as i64 - 1) * step).sum()
    }

    fn widest(&self, steps: &[i64]) -> usize {
        (0..self.rank()).max_by_key(|&dim| if self.shape[dim] > 1 { steps[dim] } else { 0 }).unwrap_or(0)
    }

    /// The cut that sets apart what lies before `bound`, if `steps` lead up to `last`.
    fn cut_before(&self, bound: i64, last: i64, steps: &[i64]) -> Relation {
        let dim = self.widest(steps);
        let beyond = ((last - bound) / steps[dim] + 1) as u64;
        Relation::Across { dim, at: self.shape[dim].saturating_sub(beyond).max(1) }
    }

    fn cut(&self, dim: usize, at: u64) -> [Self; 2] {
        [0..at, at..self.shape[dim]].map(|range| self.narrow(dim, range))
    }

    /// Whole periods of `dim`, with a dimension that counts them, and the rest.
    fn fold(&self, dim: usize, period: u64) -> [Self; 2] {
        let periods = self.shape[dim] / period;
        let [mut whole, rest] = self.cut(dim, periods * period);
        whole.shape[dim] = period;
        whole.shape.insert(dim, periods);
        whole.strides.insert(dim, self.strides[dim] * period as i64);
        [whole, rest]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn elements(layout: &Layout) -> BTreeSet<u64> {
        layout.pieces(1).map(|element| element.offset).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn the_difference_matches_a_list_of_all_elements(
            shapes in [[0u64..5, 1u64..5, 1u64..9], [0u64..5, 1u64..5, 1u64..9]],
            strides in [[-24i64..24, -12i64..12, -3i64..3], [-24i64..24, -12i64..12, -3i64..3]],
            offsets in [140u64..160, 140u64..160],
        ) {
            let [ours, theirs] = [0, 1].map(|at| Layout::strided(&shapes[at], &strides[at], offsets[at], 400).unwrap());
            let left = BTreeSet::from_iter(ours.without(&theirs).iter().flat_map(elements));
            prop_assert_eq!(left, &elements(&ours) - &elements(&theirs));
        }
    }

    #[test]
    fn slices_of_a_huge_tensor_leave_a_few_parts_and_then_none() {
        let all = Layout::dense(&[1 << 14, 1000, 1 << 10]).unwrap();
        for (dim, step) in [(0, 2), (1, 3), (2, 2), (2, 7)] {
            let mut left = all.without(&all.slice(dim, 5.., 1).unwrap().slice(dim, ..100, 1).unwrap());
            for first in 0..step {
                assert!((1..=32).contains(&left.len()), "{} parts along {dim}", left.len());
                let slice = all.slice(dim, first.., step).unwrap().flip(&[0]).unwrap();
                left = left.iter().flat_map(|part| part.without(&slice)).collect();
                assert!(left.iter().all(|part| !part.overlaps(&slice)));
            }
            assert_eq!(left, []);
        }
    }
}
