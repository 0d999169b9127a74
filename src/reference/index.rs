//! Gathers and scatters.

use rayon::prelude::*;

use super::Operand;
use super::fold::{Accumulator, BLOCK, Fold, Total, Totalling, with_accumulator, with_combining_fold};
use super::groups::Groups;
use super::walk::{LINES, Walk, shift};
use crate::layout::Layout;
use crate::op::{Indexing, Update};
use crate::{Result, Scalar};

/// 2^64 over the golden ratio, whose multiples spread any stride evenly.
const SPREADER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Fails for the first bad one among the elements of `index` that lie at `given`.
pub(super) fn check(indexing: &Indexing, given: &Layout, index: Operand) -> Result<()> {
    let bad = |value: &i64| !indexing.valid().contains(value) && Some(*value) != indexing.ignore;
    match Walk::new([given], 0..given.rank()).find_first(|[at]| Some(index.get(at).integer()).filter(bad)) {
        Some((position, value)) => Err(indexing.out_of_range(value, position)),
        None => Ok(()),
    }
}

/// Checked indices, and the tensor that they address.
pub(super) struct Addressed<'a> {
    indexing: &'a Indexing,
    index: Operand<'a>,
    table: Operand<'a>,
}

impl<'a> Addressed<'a> {
    pub fn check(indexing: &'a Indexing, index: Operand<'a>, table: Operand<'a>) -> Result<Self> {
        check(indexing, &indexing.as_given(index.layout()), index).map(|()| Self { indexing, index, table })
    }

    /// The position that the index at `at` names, unless it is ignored. Another thread may have changed it since the
    /// check, and then one that is out of range is ignored too.
    #[inline]
    pub fn position(&self, at: u64) -> Option<u64> {
        let value = self.index.get(at).integer();
        let names = self.indexing.valid().contains(&value) && Some(value) != self.indexing.ignore;
        names.then(|| if value < 0 { value + self.indexing.len as i64 } else { value } as u64)
    }

    /// The offset that the index at `at` names, relative to the start of its line in the table.
    #[inline]
    fn target(&self, at: u64) -> Option<u64> {
        self.position(at).map(|position| self.offset(position))
    }

    #[inline]
    fn offset(&self, mut position: u64) -> u64 {
        let (table, dims, mut offset) = (self.table.layout(), &self.indexing.dims, 0);
        for dim in (dims.start + 1..dims.end).rev() {
            offset = shift(offset, position % table.shape[dim], table.strides[dim]);
            position /= table.shape[dim];
        }
        shift(offset, position, table.strides[dims.start])
    }
}

pub(super) fn gather(indexing: &Indexing, index: Operand, input: Operand, output: Operand) -> Result<()> {
    let addressed = Addressed::check(indexing, index, input)?;
    let mut lines = input.layout().clone();
    lines.strides[indexing.dims.start] = 0;
    Walk::in_memory_order([output.layout(), index.layout(), &lines]).par_visit(|[at, index_at, line]| {
        let bits = addressed.target(index_at).map_or(0, |target| input.memory.load(line.wrapping_add(target)));
        output.memory.store(at, bits);
    });
    Ok(())
}

pub(super) fn scatter(indexing: &Indexing, update: Update, inputs: &[Operand], destination: Operand) -> Result<()> {
    let (index, source, dtype) = (inputs[0], inputs[inputs.len() - 1], destination.dtype());
    let across = destination.layout().memory_order().into_iter().filter(|dim| !indexing.dims.contains(dim));
    let scatter = Scatter {
        addressed: Addressed::check(indexing, index, destination)?,
        source,
        lines: Walk::new([index.layout(), source.layout(), destination.layout()], across),
        along: Walk::new([index.layout(), source.layout()], indexing.dims.clone()).relative(),
    };
    if update == Update::Unpool {
        Walk::in_memory_order([destination.layout()]).par_visit(|[at]| destination.memory.store(at, 0));
    }
    match update {
        // There can be 2^40 empty lines.
        _ if index.layout().is_empty() => {}
        Update::Fill(bits) => scatter.replace(|_| bits),
        Update::Replace | Update::Unpool => scatter.replace(|at| source.memory.load(at)),
        Update::AddScaled { alpha } => with_accumulator!(dtype, |T| {
            let alpha = T::of(Scalar::from_bits(dtype.accumulator(dtype), alpha));
            let terms = Scaled { sum: Total::<T>::new(dtype, Totalling::Sum), alpha };
            scatter.fold(&terms, |total, old| terms.finish(terms.sum.push(total, old, 0))[0])?
        }),
        Update::Combine { combine, include_self } => {
            with_combining_fold!(combine, dtype, |fold| scatter.combine(fold, include_self))?
        }
    }
    Ok(())
}

/// A sum of elements that are each multiplied by `alpha`.
struct Scaled<T> {
    sum: Total<T>,
    alpha: T,
}

impl<T: Accumulator> Fold for Scaled<T> {
    type State = <Total<T> as Fold>::State;

    fn identity(&self) -> Self::State {
        self.sum.identity()
    }

    #[inline]
    fn lift(&self, bits: u64, position: u64) -> Self::State {
        let (value, count) = self.sum.lift(bits, position);
        (value.scaled(self.alpha), count)
    }

    #[inline]
    fn combine(&self, a: Self::State, b: Self::State) -> Self::State {
        self.sum.combine(a, b)
    }

    fn finish(&self, state: Self::State) -> [Scalar; 2] {
        self.sum.finish(state)
    }
}

/// A scatter, cut into lines along the indexed dimensions. No two lines meet in an element.
struct Scatter<'a> {
    addressed: Addressed<'a>,
    source: Operand<'a>,
    /// Where each line starts in the index, the source and the destination.
    lines: Walk<3>,
    /// Relative offsets in the index and the source.
    along: Walk<2>,
}

impl Scatter<'_> {
    /// The order of a line matters only within an element, so threads that have too few lines share out the elements.
    fn replace(&self, bits: impl Fn(u64) -> u64 + Sync) {
        let batches = self.lines.len().div_ceil(LINES) as usize;
        let shares = (rayon::current_num_threads() / batches).clamp(1, self.along.len().div_ceil(BLOCK) as usize);
        let share_of = |target: u64| (((target / LINES).wrapping_mul(SPREADER) >> 32) * shares as u64) >> 32;
        self.lines.par_batches(LINES).for_each(|lines| {
            (0..shares as u64).into_par_iter().for_each(|share| {
                self.along.visit(0..self.along.len(), |[index_at, source_at]| {
                    for &[index, source, destination] in &lines {
                        match self.addressed.target(index.wrapping_add(index_at)) {
                            Some(target) if share_of(target) == share => {
                                let bits = bits(source.wrapping_add(source_at));
                                self.addressed.table.memory.store(destination.wrapping_add(target), bits);
                            }
                            _ if self.addressed.indexing.list => break,
                            _ => {}
                        }
                    }
                });
            });
        });
    }

    fn combine(&self, fold: impl Fold, include_self: bool) -> Result<()> {
        self.fold(&fold, |state, old| fold.finish(if include_self { fold.push(state, old, 0) } else { state })[0])
    }

    /// Folds the sources of each element that has any, and stores the `result` of their state and its old bits.
    fn fold<F: Fold>(&self, fold: &F, result: impl Fn(F::State, u64) -> Scalar + Sync) -> Result<()> {
        let (addressed, table) = (&self.addressed, self.addressed.table);
        let groups = Groups {
            lines: &self.lines,
            lines_per_list: if addressed.indexing.list { self.lines.len() } else { 1 },
            entries: self.along.len(),
            positions: addressed.indexing.len,
            entry: &|&[index, ..], number| {
                let [index_at, source_at] = self.along.at(number);
                Some((addressed.position(index.wrapping_add(index_at))?, source_at))
            },
            fold: &|&[_, source, _], group| {
                let bits = group.iter().map(|&(_, at)| self.source.memory.load(source.wrapping_add(at)));
                bits.fold(fold.identity(), |state, bits| fold.push(state, bits, 0))
            },
            combine: &|a, b| fold.combine(a, b),
            store: &|&[.., destination], position, state| {
                let at = destination.wrapping_add(addressed.offset(position));
                table.set(at, result(state, table.memory.load(at)));
            },
        };
        groups.run(groups.workspaces(table.allocator())?);
        Ok(())
    }
}
