//! Scans.

use std::ops::Range;

use rayon::prelude::*;

use super::Operand;
use super::extreme::Extreme;
use super::fold::{BLOCK, ExactTotal, Fold, Total, Totalling, with_accumulator};
use super::statistics::LogSumExp;
use super::walk::{LINES, Walk};
use crate::Result;
use crate::op::{Reduction, Scan};

/// The elements of a line that threads share out at a time, block by block. The states of the blocks make a small table.
const ROUND: u64 = 256 * BLOCK;

pub(super) fn run(scan: Scan, input: Operand, outputs: &[Operand]) -> Result<()> {
    let layouts = [input, outputs[0], outputs[outputs.len() - 1]].map(Operand::layout);
    let flipped: &[isize] = if scan.reverse { &[scan.dim as isize] } else { &[] };
    let layouts = [layouts[0].flip(flipped)?, layouts[1].flip(flipped)?, layouts[2].flip(flipped)?];
    let across = input.layout().memory_order().into_iter().filter(|&dim| dim != scan.dim);
    let scanner = Scanner {
        scan,
        input,
        outputs,
        lines: Walk::new(layouts.each_ref(), across),
        along: Walk::new(layouts.each_ref(), [scan.dim]).relative(),
    };
    let (dtype, result) = (input.dtype(), outputs[0].dtype());
    let total = |kind| with_accumulator!(result, |T| scanner.run(Total::<T>::new(dtype, kind)));
    let extreme = |smallest| scanner.run(Extreme::new(dtype, smallest).with_position(false));
    match scan.reduction {
        Reduction::Sum if dtype.is_integral() && !result.is_integral() => {
            scanner.run(ExactTotal { dtype, mean: false })
        }
        Reduction::Sum => total(Totalling::Sum),
        Reduction::Prod => total(Totalling::Product),
        Reduction::LogSumExp => scanner.run(LogSumExp { dtype }),
        Reduction::Max => extreme(false),
        Reduction::Min => extreme(true),
        other => unreachable!("no operation scans with {other:?}"),
    }
    Ok(())
}

/// Offsets in the input and in the first and last output.
type Offsets = [u64; 3];

struct Scanner<'a> {
    scan: Scan,
    input: Operand<'a>,
    outputs: &'a [Operand<'a>],
    lines: Walk<3>,
    /// Relative offsets, in the order in which the scan meets them.
    along: Walk<3>,
}

impl Scanner<'_> {
    fn run<F: Fold>(&self, fold: F) {
        let len = self.along.len();
        self.lines.par_batches(LINES).for_each(|lines| {
            let mut carried = vec![fold.identity(); lines.len()];
            for start in (0..len).step_by(ROUND as usize) {
                self.scan_round(&fold, &lines, start..len.min(start + ROUND), &mut carried);
            }
        });
    }

    /// Scans these `steps` of each line. `carried` has the state of the steps before them, and is moved on past them.
    fn scan_round<F: Fold>(&self, fold: &F, lines: &[Offsets], steps: Range<u64>, carried: &mut [F::State]) {
        let starts = steps.clone().step_by(BLOCK as usize);
        let blocks = Vec::from_iter(starts.map(|start| start..steps.end.min(start + BLOCK)));
        let fold_blocks = |block| Vec::from_iter(lines.iter().map(|line| self.fold_block(fold, line, block)));
        let mut states: Vec<_> = blocks.par_iter().map(fold_blocks).collect();

        // The state of each block gives way to that of everything before it.
        for (line, carried) in carried.iter_mut().enumerate() {
            let mut in_round = fold.identity();
            for block in &mut states {
                let own = std::mem::replace(&mut block[line], fold.combine(*carried, in_round));
                in_round = fold.combine(in_round, own);
            }
            *carried = fold.combine(*carried, in_round);
        }

        blocks.par_iter().zip(states).for_each(|(block, states)| {
            for (line, before) in lines.iter().zip(states) {
                self.scan_block(fold, line, block, before);
            }
        });
    }

    fn fold_block<F: Fold>(&self, fold: &F, line: &Offsets, steps: &Range<u64>) -> F::State {
        let mut state = fold.identity();
        // Nothing comes after the last block, so a short line is read only once.
        if steps.end < self.along.len() {
            self.visit(line, steps, |bits, left, _| state = fold.push(state, bits, left));
        }
        state
    }

    fn scan_block<F: Fold>(&self, fold: &F, line: &Offsets, steps: &Range<u64>, mut state: F::State) {
        let last = self.along.len() as i64 - 1;
        self.visit(line, steps, |bits, left, at| {
            let before = state;
            state = fold.push(state, bits, left);
            let [value, left] = fold.finish(if self.scan.exclusive { before } else { state });
            self.outputs[0].set(at[1], value);
            if let Some(indices) = self.outputs.get(1) {
                indices.set(at[2], if self.scan.reverse { left.integer() } else { last - left.integer() });
            }
        });
    }

    /// Visits the bits of each element, the number of steps that are left after it, and its offsets. An extreme takes
    /// that number as the position, since it prefers the lowest of equals and the last must win.
    #[inline]
    fn visit(&self, line: &Offsets, steps: &Range<u64>, mut visit: impl FnMut(u64, u64, Offsets)) {
        let mut left = self.along.len() - steps.start;
        self.along.visit(steps.clone(), |by| {
            let at: Offsets = std::array::from_fn(|operand| line[operand].wrapping_add(by[operand]));
            left -= 1;
            visit(self.input.memory.load(at[0]), left, at);
        });
    }
}
