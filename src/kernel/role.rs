//! What each operand of a kernel is for.

use std::fmt;

/// The part that an operand plays. Shaders know the operand by the role's printed name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// What the operator folds: `x`, `x1`, `x2` and so on. For a pool's gradient, the gradient of its output.
    Input(usize),
    /// The operator's results: `y`, `y1`, `y2` and so on.
    Output(usize),
    /// What a kernel writes for each tap: `z`, `z1` and so on.
    Applied(usize),
    /// That output, bound a second time to store whole vectors: `twin0`, `twin1` and so on.
    Twin(usize),
    /// The indices of an index operation, or those that a max pool has saved.
    Index,
    /// The entry of a fractional pool's samples that places its windows along one axis.
    Samples(u64),

    /// The input of the Lp pool whose gradient is wanted.
    PoolInput,
    /// The norm of each window of that pool.
    Norms,
    /// For an infinite `p`, how many taps of each window have the largest magnitude.
    Ties,

    /// For each line of a scan, the state of all that is met before the tile, and of all up to its end.
    CarryIn,
    CarryOut,
    /// The two offsets of each segment, and the list of positions that they cut.
    Starts,
    Ends,
    Order,

    /// The tensor that indices address.
    Table,
    /// What a scatter writes into the table.
    Source,
    /// A word for each element of the table, which sources update atomically.
    Cells,
    /// The least value in each group of cells.
    Bounds,
    /// For each element of the table, the state and the number of the sources so far.
    Carried,
    Counts,

    /// The keys and payloads that a sort reads, and those that it writes.
    Entries,
    Sorted,
    /// How often each digit occurs in each workgroup's entries.
    Histogram,
    /// A word that is 0 if the indices of a sum are in the order of their buckets.
    Disorder,
    /// How many entries a select has listed for each line.
    Listed,
    /// Where each segment of equal keys starts and ends.
    Ranges,
    /// Partial results: a tree over the sorted entries, or the sums of each team over its lines.
    Partials,

    /// The words in which a check reports the first bad index.
    Status,
}

impl Role {
    /// An output of a map as what a fold writes for each tap. Any other stays as it is.
    pub fn applied(self) -> Self {
        if let Self::Output(number) = self { Self::Applied(number) } else { self }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Input(0) => "x",
            Self::Input(number) => return write!(f, "x{number}"),
            Self::Output(0) => "y",
            Self::Output(number) => return write!(f, "y{number}"),
            Self::Applied(0) => "z",
            Self::Applied(number) => return write!(f, "z{number}"),
            Self::Twin(number) => return write!(f, "twin{number}"),
            Self::Index => "index",
            Self::Samples(entry) => return write!(f, "samples{entry}"),
            Self::PoolInput => "input",
            Self::Norms => "norm",
            Self::Ties => "ties",
            Self::CarryIn => "carry_in",
            Self::CarryOut => "carry_out",
            Self::Starts => "starts",
            Self::Ends => "ends",
            Self::Order => "order",
            Self::Table => "table",
            Self::Source => "source",
            Self::Cells => "cells",
            Self::Bounds => "bounds",
            Self::Carried => "carried",
            Self::Counts => "counts",
            Self::Entries => "entries",
            Self::Sorted => "sorted",
            Self::Histogram => "histogram",
            Self::Disorder => "disorder",
            Self::Listed => "listed",
            Self::Ranges => "ranges",
            Self::Partials => "partials",
            Self::Status => "status",
        };
        f.write_str(name)
    }
}

impl serde::Serialize for Role {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
