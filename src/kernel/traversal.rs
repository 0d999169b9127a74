//! How a kernel walks its operands. Each traversal is a file in `shaders/traversal`.

use std::fmt;

use serde::Serialize;

use super::{Applying, Fold, GradGather, GradScatter, Indexed, OnChip, Sort, Stencil, Transpose, WindowCheck};
use super::{OffsetCheck, Scan, Segments};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Traversal {
    Fold(Fold),
    Map(Applying),
    OnChip(OnChip),
    InCache(Applying),
    Scan(Scan),
    Segments(Segments),
    OffsetCheck(OffsetCheck),
    Transpose(Transpose),
    Indexed(Indexed),
    Sort(Sort),
    GradScatter(GradScatter),
    GradGather(GradGather),
    WindowCheck(WindowCheck),
    Stencil(Stencil),
}

impl Traversal {
    /// The most elements that the operator is given at once.
    pub(super) fn run(&self) -> u64 {
        match self {
            Self::Fold(fold) | Self::OnChip(OnChip { fold, .. }) => fold.run,
            Self::Map(applying) | Self::InCache(applying) => applying.fold.run,
            Self::Scan(scan) => scan.run,
            Self::Segments(segments) => segments.run,
            Self::Transpose(_) | Self::OffsetCheck(_) => 1,
            Self::Indexed(indexed) => indexed.run(),
            Self::Sort(_) | Self::GradScatter(_) | Self::GradGather(_) | Self::WindowCheck(_) | Self::Stencil(_) => 1,
        }
    }
}

impl fmt::Display for Traversal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fold(fold) => fold.fmt(f),
            Self::Map(Applying { fold, applied_together, .. }) => write!(f, "{fold} held {applied_together}"),
            Self::InCache(Applying { fold, .. }) => write!(f, "in cache {fold}"),
            Self::OnChip(OnChip { fold, held, .. }) => write!(f, "on chip {fold} held {held}"),
            Self::Scan(scan) => scan.fmt(f),
            Self::Segments(segments) => segments.fmt(f),
            Self::OffsetCheck(_) => write!(f, "offset check"),
            Self::Transpose(transpose) => transpose.fmt(f),
            Self::Indexed(indexed) => indexed.fmt(f),
            Self::Sort(sort) => sort.fmt(f),
            Self::GradScatter(_) => write!(f, "grad scatter"),
            Self::GradGather(GradGather { widths, .. }) => {
                write!(f, "grad gather {}", Vec::from_iter(widths.iter().map(u64::to_string)).join("x"))
            }
            Self::WindowCheck(_) => write!(f, "window check"),
            Self::Stencil(stencil) => stencil.fmt(f),
        }
    }
}
