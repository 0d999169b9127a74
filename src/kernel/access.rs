//! Describes an accessor to the templates, with all the index arithmetic of `shaders/access` worked out.
//!
//! A packed run is accessed in units, which are split into words, which hold the items:
//!
//! ```text
//! units   |       0       |       1       |       8 bytes each
//! words   |   0   |   1   |   2   |   3   |
//! items       | 0 | 1 | 2 | 3 |                   2 bytes each, and this run starts 2 bytes into its unit
//! ```

use serde::Serialize;

use super::accessor::{Accessor, Holds, Packing, WORD};
use super::role::Role;

/// What a template finds in `operands`.
#[derive(Serialize)]
pub(super) struct AccessorDescription {
    name: Role,
    /// The first of its bindings.
    binding: u32,
    size: u64,
    element_type: &'static str,
    plain: bool,
    through: Option<Role>,
    twin: Option<Role>,
    is_twin: bool,
    reads: bool,
    writes: bool,
    writable: bool,
    wide: bool,
    clamped: bool,
    masked: bool,
    chunks: u32,
    items: u64,
    packing: Option<Packing>,
    /// Runs start at multiples of this many elements.
    grain: u64,
    /// The bindings are arrays of this type, each of which holds `per_unit` elements.
    unit_type: &'static str,
    per_unit: u64,
    unit_is_word: bool,
    /// Whether an element is less than a word, or two words.
    narrow: bool,
    paired: bool,
    /// The bits of a word that its lowest element takes.
    mask: u32,
    packed_read: Option<PackedRead>,
    packed_write: Option<PackedWrite>,
}

#[derive(Serialize)]
struct PackedRead {
    /// The first element of each unit that the run can reach into.
    units: Vec<u64>,
    /// The unit of each word, and its place in that unit.
    words: Vec<(u64, u64)>,
    /// A run that starts inside a unit is first moved down by whole words: the word to replace, its replacement, and
    /// the bytes between them.
    moves: Vec<(u64, u64, u64)>,
    /// Then it is shifted by less than a word: each word, and the one whose bits follow it.
    shifts: Vec<(u64, u64)>,
    /// The word and the bit at which each item then starts.
    items: Vec<(u64, u64)>,
}

#[derive(Serialize)]
struct PackedWrite {
    /// For each word, the items in it and the bit at which each starts. A masked run has an empty word at both ends.
    words: Vec<Vec<(u64, u64)>>,
    /// The first element of each store, and the words that it is made from.
    stores: Vec<(u64, Vec<u64>)>,
}

/// The WGSL type that holds the bits of so many bytes.
pub(super) fn bits_type(size: u64) -> &'static str {
    match size {
        ..=WORD => "u32",
        8 => "U64",
        _ => "vec4<u32>",
    }
}

impl Accessor {
    pub(super) fn describe(&self, binding: u32) -> AccessorDescription {
        let (size, reads) = (self.holds.size(), !self.writes || self.updates);
        let (element_type, unit_type) = match self.holds {
            Holds::Elements(_) => (bits_type(size), bits_type(self.unit())),
            Holds::States(_) => ("State", "State"),
            Holds::Plain(element, _) => (element, element),
        };
        AccessorDescription {
            name: self.role,
            binding,
            size,
            element_type,
            plain: matches!(self.holds, Holds::Plain(..)),
            through: self.through,
            twin: self.twin,
            is_twin: matches!(self.role, Role::Twin(_)),
            reads,
            writes: self.writes,
            writable: self.writable,
            wide: self.wide,
            clamped: self.clamped,
            masked: self.masked(),
            chunks: self.chunks,
            items: self.items,
            packing: self.packing,
            grain: self.packing.map_or(1, |packing| packing.alignment.div_ceil(size)),
            unit_type,
            per_unit: self.unit() / size,
            unit_is_word: self.unit() == WORD,
            narrow: size < WORD,
            paired: size == 2 * WORD,
            mask: u32::MAX >> (32 - 8 * size.min(WORD)),
            packed_read: self.packing.filter(|_| reads).map(|packing| self.packed_read(packing)),
            packed_write: self.packing.filter(|_| self.writes).map(|packing| self.packed_write(packing)),
        }
    }

    fn run_bytes(&self) -> u64 {
        self.items * self.holds.size()
    }

    /// The word and the bit at which each item starts, in a run that starts where a word does.
    fn item_starts(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.items).map(|item| item * self.holds.size()).map(|byte| (byte / WORD, byte % WORD * 8))
    }

    /// The first element of each unit that a run can reach into, however far into a unit it starts.
    fn unit_starts(&self, Packing { unit, alignment, .. }: Packing) -> impl Iterator<Item = u64> {
        let units = (self.run_bytes() + unit - alignment).div_ceil(unit);
        (0..units).map(move |number| number * unit / self.holds.size())
    }

    fn packed_read(&self, packing: Packing) -> PackedRead {
        let units = Vec::from_iter(self.unit_starts(packing));
        let per_unit = packing.unit / WORD;
        let words = units.len() as u64 * per_unit;
        let distances = [2 * WORD, WORD].into_iter().filter(|bytes| (packing.alignment..packing.unit).contains(bytes));
        let moves_by = |bytes: u64| (bytes / WORD..words).map(move |from| (from - bytes / WORD, from, bytes));
        let shifted = if packing.alignment < WORD { self.run_bytes().div_ceil(WORD) } else { 0 };
        PackedRead {
            units,
            words: (0..words).map(|word| (word / per_unit, word % per_unit)).collect(),
            moves: distances.flat_map(moves_by).collect(),
            shifts: (0..shifted).map(|word| (word, (word + 1).min(words - 1))).collect(),
            items: self.item_starts().collect(),
        }
    }

    fn packed_write(&self, packing: Packing) -> PackedWrite {
        let mut words = vec![Vec::new(); self.run_bytes().div_ceil(WORD) as usize];
        for (item, (word, bit)) in (0..).zip(self.item_starts()) {
            words[word as usize].push((item, bit));
        }
        if packing.masked {
            words.insert(0, Vec::new());
            words.push(Vec::new());
        }
        // A masked store takes its bits from two neighbouring words, since the run is shifted up.
        let per_unit = packing.unit / WORD;
        let words_of =
            |store: u64| if packing.masked { store..store + 2 } else { store * per_unit..(store + 1) * per_unit };
        let stores = (0..).zip(self.unit_starts(packing)).map(|(store, first)| (first, words_of(store).collect()));
        PackedWrite { words, stores: stores.collect() }
    }
}
