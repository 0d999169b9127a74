//! The members of an operator's state. Both the shader's `struct State` and its size are made from this one list.

use arrayvec::ArrayVec;
use serde::Serialize;

use super::accessor::WORD;

const MOST_MEMBERS: usize = 8;

/// A type of the shaders, under its name there.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Type {
    name: &'static str,
    bytes: u64,
    alignment: u64,
}

impl Type {
    pub const I32: Self = Self::scalar("i32", WORD);
    pub const F32: Self = Self::scalar("f32", WORD);
    pub const U64: Self = Self::scalar("U64", 2 * WORD);

    /// A number or a pair of words. One that is narrower than a word takes a whole one.
    pub const fn scalar(name: &'static str, bytes: u64) -> Self {
        let bytes = bytes.next_multiple_of(WORD);
        Self { name, bytes, alignment: bytes }
    }

    /// A type that is made of `count` of these.
    pub fn repeated(self, name: &'static str, count: u64) -> Self {
        Self { name, bytes: count * self.bytes, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct State(ArrayVec<(&'static str, Type), MOST_MEMBERS>);

impl State {
    /// The state with those of `members` that have a type.
    pub fn of(members: &[(&'static str, Option<Type>)]) -> Self {
        Self(members.iter().filter_map(|&(name, r#type)| Some((name, r#type?))).collect())
    }

    pub fn members(&self) -> &[(&'static str, Type)] {
        &self.0
    }

    /// By WGSL's rules of layout. One with no members counts as a word, so that sizes can be divided by this.
    pub fn bytes(&self) -> u64 {
        let (mut end, mut alignment) = (0u64, WORD);
        for (_, member) in &self.0 {
            end = end.next_multiple_of(member.alignment) + member.bytes;
            alignment = alignment.max(member.alignment);
        }
        end.next_multiple_of(alignment).max(WORD)
    }
}
