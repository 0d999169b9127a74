//! How a kernel walks its operands. Each traversal is a file in `shaders/traversal`.

use std::fmt;

use serde::Serialize;

use super::{Audit, Fold, Indexed, Lines, Sort, Spread, Stencil, Transpose, Unrolled};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Traversal {
    Fold(Fold),
    Transpose(Transpose),
    Indexed(Indexed),
    Sort(Sort),
    Spread(Spread),
    Unrolled(Unrolled),
    Audit(Audit),
    Stencil(Stencil),
}

impl Traversal {
    /// The most elements that the operator is given at once.
    pub(super) fn run(&self) -> u64 {
        match self {
            Self::Fold(fold) => fold.run,
            Self::Transpose(_) => 1,
            Self::Indexed(indexed) => indexed.run,
            Self::Sort(_) | Self::Spread(_) | Self::Unrolled(_) | Self::Audit(_) | Self::Stencil(_) => 1,
        }
    }
}

impl fmt::Display for Traversal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fold(fold) => fold.fmt(f),
            Self::Transpose(transpose) => transpose.fmt(f),
            Self::Indexed(Indexed { lines: Some(Lines { cells, across, rows }), .. }) => {
                write!(f, "Lines {}in {cells} cells, to rows {rows:?}", if *across { "interleaved " } else { "" })
            }
            Self::Indexed(Indexed { pass, skewed, band, items, bundle, batch, .. }) => {
                let [skewed, banded] =
                    [(*skewed, "skewed "), (*band > 0, "banded ")].map(|(is, word)| if is { word } else { "" });
                write!(f, "{pass:?} {skewed}{banded}{}x{batch}", items * bundle)
            }
            Self::Sort(Sort { step, .. }) => write!(f, "Sort {step:?}"),
            Self::Spread(Spread { tally_turns: Some(_), .. }) => write!(f, "tallied spread"),
            Self::Spread(_) => write!(f, "spread"),
            Self::Unrolled(Unrolled { blocking, .. }) => {
                write!(f, "unrolled {}", Vec::from_iter(blocking.iter().map(|line| line.width.to_string())).join("x"))
            }
            Self::Audit(_) => write!(f, "audit"),
            Self::Stencil(stencil) => stencil.fmt(f),
        }
    }
}
