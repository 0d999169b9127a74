//! How a kernel reaches one operand: its storage type, address width and access width.

use std::fmt;

use serde::Serialize;

use super::role::Role;

/// The widest access, in bytes.
pub(crate) const VEC4: u64 = 16;

/// The narrowest access, in bytes.
pub(crate) const WORD: u64 = 4;

/// The bytes that the cache serves at once, and that memory does.
pub(crate) const CACHE_LINE: u64 = 128;
pub(crate) const SECTOR: u64 = 32;

/// The largest power of two up to [`VEC4`] that divides the bytes of each of these counts of elements.
pub(crate) fn alignment(size: u64, counts: impl IntoIterator<Item = i64>) -> u64 {
    let bits = counts.into_iter().fold(VEC4, |bits, count| bits | count.unsigned_abs().wrapping_mul(size));
    1 << bits.trailing_zeros()
}

/// Gives a shader `ROLE_read` or `ROLE_write`, each for a run of `items` elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Accessor {
    pub role: Role,
    pub holds: Holds,
    pub writes: bool,
    /// An output that is read as well.
    pub updates: bool,
    /// An input that this output overwrites has no bindings, and is read through those of the output.
    pub through: Option<Role>,
    /// An output with ragged or unaligned runs hands the others to this accessor, which stores them in wider units.
    pub twin: Option<Role>,
    /// An input is bound as writable where it shares its buffer with an output.
    pub writable: bool,
    /// Offsets are u32 pairs, resolved against `chunks` bindings.
    pub wide: bool,
    pub chunks: u32,
    /// Reads may stray from the tile, and then give other elements of it.
    pub clamped: bool,
    pub items: u64,
    /// Without it, elements are accessed one by one, at any stride.
    pub packing: Option<Packing>,
}

/// What an operand is an array of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Holds {
    /// Bit patterns of this many bytes; only the operator knows what they mean.
    Elements(u64),
    /// The operator's states, of this many bytes.
    States(u64),
    /// Values of this WGSL type and size. There is no accessor: the traversal indexes the array `ROLE` itself.
    Plain(&'static str, u64),
}

impl Holds {
    pub fn size(self) -> u64 {
        let (Self::Elements(size) | Self::States(size) | Self::Plain(_, size)) = self;
        size
    }
}

/// Runs of adjacent elements, accessed in whole units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Packing {
    /// Bytes per access: 4, 8 or 16.
    pub unit: u64,
    /// Each run starts at a multiple of this many bytes, at most `unit`.
    pub alignment: u64,
    /// A written run shares its outer words with its neighbours.
    pub masked: bool,
}

impl Accessor {
    /// For single elements in one binding.
    pub fn new(role: Role, holds: Holds, writes: bool) -> Self {
        Self {
            role,
            holds,
            writes,
            updates: false,
            through: None,
            twin: None,
            writable: writes,
            wide: false,
            chunks: 1,
            clamped: false,
            items: 1,
            packing: None,
        }
    }

    /// Bytes per element of the binding's array.
    pub(super) fn unit(&self) -> u64 {
        self.packing.map_or(self.holds.size().max(WORD), |packing| packing.unit)
    }

    /// Whether stores go through atomics, to leave the rest of a word alone.
    pub(super) fn masked(&self) -> bool {
        self.writes && self.packing.map_or(self.holds.size() < WORD, |packing| packing.masked)
    }
}

impl fmt::Display for Accessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.role)?;
        if let Some(output) = self.through {
            return write!(f, "in {output}");
        }
        match (self.holds, self.packing) {
            (Holds::States(_), _) => write!(f, "states")?,
            (Holds::Plain(element, _), _) => write!(f, "{element}")?,
            (Holds::Elements(_), None) => write!(f, "elements")?,
            (_, Some(Packing { unit, alignment, .. })) if alignment < unit => write!(f, "shifted {unit} B")?,
            (_, Some(Packing { unit, .. })) => write!(f, "{unit} B")?,
        }
        write!(f, "{}{}", if self.masked() { " masked" } else { "" }, if self.wide { " wide" } else { "" })
    }
}
