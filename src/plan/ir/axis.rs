//! One axis of a job: its results, and the taps that each of them folds.

use std::ops::Range;

use super::window::{Clipped, Windows, len};
use crate::kernel::Rule;
use crate::op::AxisWindow;

#[derive(Clone, Debug)]
pub struct Axis {
    pub kind: AxisKind,
    pub results: Range<u64>,
    /// The tile folds only those taps of each result that lie in this range.
    pub taps: Range<u64>,
    /// What a step along the axis adds to a position that is reported.
    pub position_stride: u64,
}

/// Which taps a result has along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AxisKind {
    /// The one at its own coordinate.
    Kept,
    /// All of them; there is one result.
    Reduced,
    /// Those in its window.
    Window(AxisWindow),
    /// For a gradient: the results are the inputs of these windows, and their taps are the windows that read them.
    Readers(AxisWindow),
}

/// The two sets of coordinates of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Taps,
    Results,
}

impl Axis {
    pub fn kept(results: Range<u64>) -> Self {
        Self { kind: AxisKind::Kept, results, taps: 0..1, position_stride: 0 }
    }

    pub fn reduced(taps: Range<u64>) -> Self {
        Self { kind: AxisKind::Reduced, results: 0..1, taps, position_stride: 0 }
    }

    pub fn windowed(window: AxisWindow, results: Range<u64>) -> Self {
        Self { kind: AxisKind::Window(window), taps: window.inputs_read(results.clone()), results, position_stride: 0 }
    }

    pub fn readers(window: AxisWindow) -> Self {
        Self { kind: AxisKind::Readers(window), results: 0..window.inputs, taps: 0..window.outputs, position_stride: 0 }
    }

    /// The coordinates at which an operand on `side` is accessed.
    pub fn range(&self, side: Side) -> &Range<u64> {
        if side == Side::Results || self.kind == AxisKind::Kept { &self.results } else { &self.taps }
    }

    pub fn has_windows(&self) -> bool {
        matches!(self.kind, AxisKind::Window(_) | AxisKind::Readers(_))
    }

    pub fn windows(&self) -> Option<Windows> {
        match self.kind {
            AxisKind::Window(window) => Some(Windows::new(window, self.results.clone(), self.taps.clone())),
            AxisKind::Readers(window) => Some(Windows::new(window, self.taps.clone(), self.results.clone())),
            AxisKind::Kept | AxisKind::Reduced => None,
        }
    }

    /// The windows of a forward pool, as far as they lie in the tile.
    pub fn clipped(&self) -> Option<Clipped> {
        let AxisKind::Window(_) = self.kind else { return None };
        Some(self.windows()?.clipped())
    }

    /// The same, if they are evenly spaced.
    pub fn sliding(&self) -> Option<Clipped> {
        self.clipped().filter(|clipped| clipped.rule == Rule::Sliding)
    }

    /// The most taps that one result has.
    pub fn taps_per_result(&self) -> u64 {
        let taps = len(&self.taps);
        let Some(windows) = self.windows().filter(|_| taps > 0) else { return taps };
        if let AxisKind::Window(_) = self.kind {
            let clipped = windows.clipped();
            return clipped.span().min(taps).div_ceil(clipped.dilation);
        }
        // Sliding windows that read one input do so with different taps.
        let different_taps = if windows.rule == Rule::Sliding { windows.clipped().kernel } else { u64::MAX };
        windows.overlap().min(taps).min(different_taps)
    }

    /// Shrinks the taps to those that the results have, so that the gaps of a dilated window cost nothing.
    pub fn tighten(&mut self) {
        self.taps = match (self.kind, self.windows()) {
            (AxisKind::Window(_), Some(windows)) => windows.inputs_read(),
            (_, Some(windows)) => windows.outputs_reading(),
            (_, None) => return,
        };
    }
}
