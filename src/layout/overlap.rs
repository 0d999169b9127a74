//! Whether views address the same memory.
//!
//! That is a bounded linear equation in the coordinates, which is NP-hard in general. The search below settles slices,
//! permutations and flips of a dense tensor in a few steps, and answers "they may" when it runs out of steps.

use std::cmp::Reverse;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::{Layout, MAX_RANK, PerDim, View};

const SEARCH_STEPS: u32 = 1 << 16;

/// Enough to halve a view of 2^40 elements down to one at both ends of a range.
const HALVINGS: u32 = 128;

impl Layout {
    /// Whether two coordinates may address one element.
    pub fn overlaps_itself(&self) -> bool {
        let mut dims: PerDim<Term> = self.dims().filter(|&(len, _)| len > 1).map(Term::of_dim).collect();
        dims.sort_by_key(|dim| Reverse(dim.step));
        // The coordinates first differ in dimension `first`, by 1 or more; later ones differ either way.
        let differ_from = |first: usize| {
            let (Term { step, most }, later) = (dims[first], &dims[first + 1..]);
            let either_way = later.iter().map(|dim| Term { most: 2 * dim.most, ..*dim });
            may_sum_to(either_way.chain([Term { step, most: most - 1 }]), reach(later) - step)
        };
        !self.is_empty() && (0..dims.len()).any(differ_from)
    }

    /// Whether `other`, in the same storage, may address one of our elements.
    pub fn overlaps(&self, other: &Layout) -> bool {
        let (ours, theirs) = (self.span(), other.span());
        ours.start < theirs.end
            && theirs.start < ours.end
            && may_sum_to(self.dims().chain(other.dims()).map(Term::of_dim), (theirs.end - 1 - ours.start) as i64)
    }
}

impl View {
    /// Whether this view may share a byte with `other`, whose storage starts `shift` bytes after this one's.
    pub fn overlaps(&self, other: &View, shift: i64) -> bool {
        // Count up from our lowest byte and down from their highest, and look for a meeting.
        let lowest = (self.layout.span().start * self.dtype.size()) as i64;
        let highest = (other.layout.span().end * other.dtype.size()) as i64 - 1 + shift;
        !self.layout.is_empty()
            && !other.layout.is_empty()
            && may_sum_to(self.byte_terms().chain(other.byte_terms()), highest - lowest)
    }

    /// As [`Self::overlaps`], counting only the `elements` of this view's storage.
    pub fn overlaps_within(&self, elements: &Range<u64>, other: &View, shift: i64) -> bool {
        let (mut parts, mut halvings_left) = (vec![self.clone()], HALVINGS);
        while let Some(part) = parts.pop() {
            let (layout, span) = (&part.layout, part.layout.span());
            if span.end <= elements.start || elements.end <= span.start || !part.overlaps(other, shift) {
                continue;
            }
            let inside = elements.start <= span.start && span.end <= elements.end;
            let widest =
                (0..layout.rank()).filter(|&dim| layout.shape[dim] > 1).max_by_key(|&dim| layout.strides[dim].abs());
            let Some(dim) = widest.filter(|_| !inside && halvings_left > 0) else { return true };
            let len = layout.shape[dim];
            parts.extend([0..len / 2, len / 2..len].map(|half| View { layout: layout.narrow(dim, half), ..part }));
            halvings_left -= 1;
        }
        false
    }

    fn byte_terms(&self) -> impl Iterator<Item = Term> {
        let size = self.dtype.size();
        let dims = self.layout.dims().map(move |(len, stride)| (len, stride * size as i64));
        dims.chain([(size, 1)]).map(Term::of_dim)
    }
}

/// `step` times any whole number from 0 to `most`.
#[derive(Clone, Copy)]
struct Term {
    step: i64,
    most: i64,
}

impl Term {
    fn of_dim((len, stride): (u64, i64)) -> Self {
        Self { step: stride.abs(), most: len as i64 - 1 }
    }
}

fn reach(terms: &[Term]) -> i64 {
    terms.iter().map(|term| term.step * term.most).sum()
}

fn may_sum_to(terms: impl Iterator<Item = Term>, target: i64) -> bool {
    // Dense layouts end here, and every call asks about its outputs.
    if target < 0 {
        return false;
    }
    let mut merged = ArrayVec::<Term, { 2 * MAX_RANK + 2 }>::new();
    for term in terms.filter(|term| term.step > 0 && term.most > 0) {
        match merged.iter_mut().find(|same| same.step == term.step) {
            Some(same) => same.most += term.most,
            None => merged.push(term),
        }
    }
    merged.sort_by_key(|term| Reverse(term.step));
    search(&merged, target, &mut { SEARCH_STEPS })
}

fn search(terms: &[Term], target: i64, steps_left: &mut u32) -> bool {
    if *steps_left == 0 {
        return true;
    }
    *steps_left -= 1;
    if !(0..=reach(terms)).contains(&target) {
        return false;
    }
    let Some((largest, rest)) = terms.split_first() else { return true };

    // The large steps only make multiples of their common divisor, so the small ones must make the remainder.
    let mut divisor = 0;
    for (at, term) in terms.iter().enumerate() {
        divisor = gcd(term.step, divisor);
        if target % divisor > reach(&terms[at + 1..]) {
            return false;
        }
    }
    let fewest = ((target - reach(rest)).max(0) + largest.step - 1) / largest.step;
    let most = largest.most.min(target / largest.step);
    (fewest..=most).any(|count| search(rest, target - count * largest.step, steps_left))
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
