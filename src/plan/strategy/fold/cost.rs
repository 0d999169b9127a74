//! Counts the work of the general kernel.

use crate::kernel::{VEC4, WORD, alignment};
use crate::plan::device::Work;
use crate::plan::ir::{Job, Operand, Side};
use crate::plan::tile::Runs;

/// To decode and combine a word of a tap's state.
const INSTRUCTIONS_PER_TAP: f64 = 3.0;

/// To find and clamp the taps that are loaded together, along one axis with windows.
const INSTRUCTIONS_PER_WINDOW: f64 = 40.0;

/// A rough count, for a tile that is too large to be planned.
pub fn of_any(job: &Job) -> Work {
    of_microtiles(job, 1)
}

/// For an invocation that loads so many `taps` at once, without its stores.
pub fn of_microtiles(job: &Job, taps: u64) -> Work {
    let visits = job.visits() as f64;
    let inputs = job.operator.formulas.before.as_ref().map_or(1, |before| before.inputs().count()) as f64;
    let windows = job.axes.iter().filter(|axis| axis.has_windows()).count() as f64;
    let state_words = (job.operator.bare_state_bytes() / WORD) as f64;
    let loads = visits / taps.min(VEC4.div_ceil(job.x().size())) as f64;
    let formulas = visits * job.operator.formulas.instructions() as f64;
    Work {
        instructions: visits * state_words * INSTRUCTIONS_PER_TAP
            + formulas
            + loads * windows * INSTRUCTIONS_PER_WINDOW,
        accesses: loads * inputs,
        ..Work::streaming(job.bytes())
    }
}

/// For an output that is stored in these `runs`. Those of neighbouring invocations may lie far `apart`.
pub fn of_stores(job: &Job, y: &Operand, runs: &Runs, apart: bool) -> Work {
    let results = if y.side == Side::Taps { job.visits() } else { job.results() } as f64;
    if runs.stride.abs() > 1 {
        return Work { accesses: results, random_accesses: results, ..Work::default() };
    }
    let run_bytes = runs.items * y.size();
    let whole = alignment(y.size(), runs.steps.iter().copied().chain([runs.items as i64]));
    let unit = if runs.ragged { y.size() } else { whole.max(y.size()) };
    let stores = results * y.size() as f64 / unit.max(run_bytes.min(WORD)) as f64;
    Work {
        accesses: stores,
        random_accesses: if apart { stores } else { 0.0 },
        partial_stores: if unit < run_bytes { stores } else { 0.0 },
        atomics: if unit < WORD { 2.0 * stores } else { 0.0 },
        ..Work::default()
    }
}
