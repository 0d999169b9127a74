//! Chooses what a stencil holds for each result while it folds.

use crate::kernel::{Holds, Kind, StencilPartial, Terms, WORD};
use crate::plan::ir::Job;

#[derive(Clone, Copy)]
pub(super) struct Partials {
    pub form: StencilPartial,
    /// Whether taps are numbered, so that the position of the winner can be reported.
    pub numbered: bool,
    /// The size of a partial result, and that of the state or the average which it becomes.
    pub bytes: u64,
    pub state_bytes: u64,
}

impl Partials {
    pub fn of(job: &Job) -> Self {
        let operator = &job.operator;
        // States that are merged have their positions already.
        let numbered = operator.describe().reports_positions && matches!(job.x().holds, Holds::Elements(_));
        let only_elements = job.operands.iter().all(|operand| matches!(operand.holds, Holds::Elements(_)));
        let state_bytes = if only_elements { operator.bare_state_bytes() } else { operator.state_bytes() };
        let (form, bytes) = if numbered && operator.input.is_float() && job.x().size() == 2 {
            // On an H100, such pools take up to 1.5 times as long with the operator's own states.
            (StencilPartial::PackedArgmax, WORD)
        } else if only_elements && matches!(operator.kind, Kind::Sum { .. }) && operator.terms() == Terms::FullRange {
            (StencilPartial::BareSum, state_bytes)
        } else {
            (StencilPartial::State, state_bytes)
        };
        Self { form, numbered, bytes, state_bytes }
    }
}
