//! Reductions.

use std::iter::zip;
use std::ops::Range;

use rayon::prelude::*;

use super::Operand;
use super::extreme::Extreme;
use super::fold::{ExactTotal, Fold, Total, Totalling, in_blocks, with_accumulator};
use super::formula::Terms;
use super::statistics::{self, Count, Variance};
use super::walk::{LINES, Walk, positions};
use crate::op::{Real, Reduction};

pub(super) fn run(reduction: Reduction, reduced: &[bool], input: &Terms, outputs: &[Operand]) {
    use Reduction::*;
    let (layout, dtype) = (&input.layout, input.dtype);
    let order = |folded: bool| layout.memory_order().into_iter().filter(move |&dim| reduced[dim] == folded);
    let reducer = Reducer {
        input,
        outputs,
        first_result: matches!(reduction, ArgMax | ArgMin).into(),
        kept: Walk::new([layout, outputs[0].layout(), outputs[outputs.len() - 1].layout()], order(false)),
        folded: Walk::new([layout, &positions(&layout.shape, |dim| reduced[dim])], order(true)).relative(),
    };
    let extreme = |smallest| Extreme::new(dtype, smallest);
    let skip_nan = matches!(reduction, NanSum | NanMean | NanVar { .. } | NanStd { .. });
    let variance = |correction: Real, root| Variance { dtype, correction: correction.get(), root, skip_nan };
    let total =
        |kind| with_accumulator!(outputs[0].dtype(), |T| reducer.run(Total::<T>::new(dtype, kind).skip_nan(skip_nan)));
    let exact = |mean| ExactTotal { dtype, mean };
    let to_float = dtype.is_integral() && !outputs[0].dtype().is_integral();
    match reduction {
        Sum | NanSum | Mean | NanMean if to_float => reducer.run(exact(matches!(reduction, Mean | NanMean))),
        Sum | NanSum => total(Totalling::Sum),
        Mean | NanMean => total(Totalling::Mean),
        Prod => total(Totalling::Product),
        Amax | Amin => reducer.run(extreme(reduction == Amin)),
        AminMax => reducer.run((extreme(true), extreme(false))),
        Max | ArgMax => reducer.run(extreme(false).with_position(false)),
        Min | ArgMin => reducer.run(extreme(true).with_position(false)),
        Var { correction } | NanVar { correction } => reducer.run(variance(correction, false)),
        VarMean { correction } if to_float => reducer.run((variance(correction, false), exact(true))),
        VarMean { correction } => with_accumulator!(dtype, |T| {
            reducer.run((variance(correction, false), Total::<T>::new(dtype, Totalling::Mean)))
        }),
        Std { correction } | NanStd { correction } => reducer.run(variance(correction, true)),
        Norm { p } => reducer.run(statistics::Norm { dtype, p: p.get() }),
        LogSumExp => reducer.run(statistics::LogSumExp { dtype }),
        Any => reducer.run(Count { dtype, result: |nonzero, _| (nonzero > 0).into() }),
        All => reducer.run(Count { dtype, result: |_, zero| (zero == 0).into() }),
        CountNonzero => reducer.run(Count { dtype, result: |nonzero, _| nonzero as i64 }),
    }
}

struct Reducer<'a> {
    input: &'a Terms<'a>,
    outputs: &'a [Operand<'a>],
    /// Which of the fold's results the first output takes.
    first_result: usize,
    /// Offsets in the input and in the first and last output.
    kept: Walk<3>,
    /// Relative offsets in the input, and positions.
    folded: Walk<2>,
}

impl Reducer<'_> {
    fn run(&self, fold: impl Fold) {
        self.kept.par_batches(LINES).for_each(|lines| {
            for (state, at) in self.fold(&fold, &lines).into_iter().zip(&lines) {
                let results = fold.finish(state);
                for ((output, &at), &result) in self.outputs.iter().zip(&at[1..]).zip(&results[self.first_result..]) {
                    output.set(at, result);
                }
            }
        });
    }

    /// The state of each line.
    fn fold<F: Fold>(&self, fold: &F, lines: &[[u64; 3]]) -> Vec<F::State> {
        let fold_line = |line: &[u64; 3], range: Range<u64>| {
            let mut state = fold.identity();
            self.folded.visit(range, |[offset, position]| {
                state = fold.push(state, self.input.load(line[0].wrapping_add(offset)), position);
            });
            state
        };
        in_blocks(
            0..self.folded.len(),
            &|range| Vec::from_iter(lines.iter().map(|line| fold_line(line, range.clone()))),
            &|a, b| zip(a, b).map(|(a, b)| fold.combine(a, b)).collect(),
        )
    }
}
