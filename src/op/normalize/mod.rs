//! Softmax, the norms and cross-entropy, and their backward passes.

mod check;
pub(super) mod operands;
pub(super) mod options;
pub(super) mod task;
