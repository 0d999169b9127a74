//! The limits and features of a device.

use super::tuning::Tuning;
use crate::kernel::{Features, Formulas};

/// What the planner knows of a device.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// Storage bindings in one dispatch; at least 8.
    pub storage_bindings: u32,
    pub binding_bytes: u64,
    /// A binding starts at a multiple of this, a power of two from 16 up.
    pub binding_alignment: u64,
    pub workgroups_per_dimension: u32,
    pub workgroup_bytes: u32,
    /// The most invocations that any kernel's workgroup can have, a power of two from 256 up.
    pub largest_workgroup: u32,
    /// The GPU runs few workgroups with much memory at once.
    pub scarce_workgroup_memory: bool,
    /// A dispatch may bind the same bytes twice to write them. WebGPU forbids that.
    pub twin_bindings: bool,
    pub features: Features,
    /// The shader compiler is FXC, whose time grows with the square of a kernel's length.
    pub slow_compiler: bool,
    /// Address through u32 pairs even where a u32 would do.
    pub force_wide: bool,
    pub tuning: Tuning,
}

/// The workgroup memory that each invocation can have while an NVIDIA GPU runs all that it can, under Vulkan.
const SHARED_BYTES_PER_INVOCATION: u64 = 32;

/// The most instructions of formulas in a kernel. This bounds the time to compile it.
const UNROLLED_INSTRUCTIONS: u64 = 4096;

/// The most taps through a formula for FXC, which took 14 s for a softmax of 56.
const SLOW_COMPILER_TAPS: u64 = 24;

impl Target {
    /// Whether an operator needs a pair of u32 for so many positions.
    pub(in crate::plan) fn counts_in_pairs(&self, positions: u64) -> bool {
        positions >= u64::from(u32::MAX) || self.force_wide
    }

    /// The most taps that a kernel should unroll, as far as its compiler is concerned.
    pub(in crate::plan) fn most_unrolled_taps(&self) -> u64 {
        if self.slow_compiler { self.tuning.slow_compiler_taps } else { u64::MAX }
    }

    /// The same for taps that each go through `formulas`, whose instructions are repeated for each.
    pub(in crate::plan) fn most_taps_through(&self, formulas: &Formulas) -> u64 {
        match UNROLLED_INSTRUCTIONS.checked_div(formulas.instructions()) {
            Some(taps) if self.slow_compiler => (taps / 4).clamp(1, SLOW_COMPILER_TAPS),
            Some(taps) => taps.max(1),
            None => u64::MAX,
        }
    }

    /// The size of a workgroup that holds `bytes`. Where few of those fit a GPU at once, each brings more invocations.
    pub(in crate::plan) fn workgroup_for(&self, bytes: u64, fewest: u64) -> u64 {
        // With enough memory, larger ones only lose time at barriers.
        let most = if self.scarce_workgroup_memory { self.large_workgroup() } else { self.tuning.workgroup };
        (bytes / SHARED_BYTES_PER_INVOCATION).next_power_of_two().min(most).max(fewest)
    }

    /// The most invocations that a workgroup has here.
    pub(in crate::plan) fn large_workgroup(&self) -> u64 {
        u64::from(self.largest_workgroup).min(4 * self.tuning.workgroup)
    }
}
