//! A kernel's parameters. Each kernel has a Rust struct, from which both the WGSL struct and its bytes are made.

use std::cmp::Reverse;

use serde::Serialize;

use super::role::Role;

/// Defines a struct of parameters. A shader finds it under the same names.
macro_rules! uniform {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident { $($(#[$field_doc:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        $visibility struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $crate::kernel::Uniform for $name {
            fn param(&self) -> $crate::kernel::Param {
                let members = vec![$((stringify!($field).into(), $crate::kernel::Uniform::param(&self.$field)),)*];
                $crate::kernel::Param::Struct(stringify!($name).into(), members)
            }
        }
    };
}
pub(crate) use uniform;

/// A value that a shader can be given.
pub(crate) trait Uniform {
    fn param(&self) -> Param;
}

#[derive(Clone, Debug)]
pub(crate) enum Param {
    /// A value of a type that every shader knows, and its words.
    Known(&'static str, Vec<u32>),
    Struct(String, Vec<(String, Param)>),
    /// Its elements are structs or divisors, since those of a uniform array must be multiples of 16 bytes.
    Array(Vec<Param>),
    /// A member that is left out, or an element that is all zeros.
    Absent,
}

impl Uniform for Param {
    fn param(&self) -> Param {
        self.clone()
    }
}

impl Uniform for u32 {
    fn param(&self) -> Param {
        Param::Known("u32", vec![*self])
    }
}

impl Uniform for u64 {
    fn param(&self) -> Param {
        Param::Known("U64", halves(*self).into())
    }
}

impl Uniform for bool {
    fn param(&self) -> Param {
        u32::from(*self).param()
    }
}

impl<T: Uniform> Uniform for Option<T> {
    fn param(&self) -> Param {
        self.as_ref().map_or(Param::Absent, T::param)
    }
}

impl<T: Uniform> Uniform for Vec<T> {
    fn param(&self) -> Param {
        Param::Array(self.iter().map(T::param).collect())
    }
}

fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// A value that the planner has proved to fit a word.
pub(crate) fn word(value: u64) -> u32 {
    debug_assert!(value <= u64::from(u32::MAX));
    value as u32
}

/// An offset or stride for wrapping u32 arithmetic, in which its high bits do not matter.
pub(crate) fn wrapping(value: i64) -> u32 {
    value as u32
}

/// The shader's `Divisor`: up to 2^31, with the constants that turn division into multiplication.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FastDivisor(pub u64);

impl Uniform for FastDivisor {
    fn param(&self) -> Param {
        debug_assert!(self.0 <= 1 << 31);
        // An empty range is never divided by, so 1 can stand for 0.
        let value = self.0.max(1);
        let rounded_up = value.next_power_of_two();
        let multiplier = ((rounded_up - value) << 32) / value + 1;
        Param::Known("Divisor", vec![value as u32, multiplier as u32, rounded_up.ilog2(), 0])
    }
}

/// A word or a pair, as the operator needs: the shader's `Count` or `RealBits`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bits {
    Word(u32),
    Pair(u64),
}

impl Uniform for Bits {
    fn param(&self) -> Param {
        match self {
            Self::Word(value) => value.param(),
            Self::Pair(value) => value.param(),
        }
    }
}

/// The shader's `CountDivisor`, which divides a `Count`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CountDivisor {
    Word(FastDivisor),
    Pair(u64),
}

impl Uniform for CountDivisor {
    fn param(&self) -> Param {
        match *self {
            Self::Word(divisor) => divisor.param(),
            Self::Pair(value) => Param::Known("LongDivisor", [halves(value), halves(u64::MAX / value)].concat()),
        }
    }
}

/// The stride of each operand along one axis. A shader reads `strides.x`, `strides.y` and so on.
#[derive(Clone, Debug)]
pub(crate) struct Strides(pub Vec<(Role, i64)>);

impl Uniform for Strides {
    fn param(&self) -> Param {
        let members = self.0.iter().map(|&(role, stride)| (role.to_string(), wrapping(stride).param()));
        Param::Struct("Strides".into(), members.collect())
    }
}

/// A struct of the shader.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Declaration {
    name: String,
    members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
struct Member {
    name: String,
    /// The member's type or, if it has a `len`, that of its elements.
    r#type: String,
    len: Option<usize>,
    words: usize,
}

/// Structs in a uniform buffer are multiples of this many words.
const STRUCT_WORDS: usize = 4;

impl Param {
    /// The members of a struct.
    pub fn into_members(self) -> Vec<(String, Self)> {
        if let Self::Struct(_, members) = self { members } else { Vec::new() }
    }

    /// The struct that has the members of all of these.
    pub fn joined(structs: impl IntoIterator<Item = Self>) -> Self {
        Self::Struct("Params".into(), structs.into_iter().flat_map(Self::into_members).collect())
    }

    /// The declarations of a struct and of those in it, and its words.
    pub fn lay_out(self) -> (Vec<Declaration>, Vec<u32>) {
        let mut declarations = Vec::new();
        let words = self.declare(String::new(), &mut declarations).map(|(_, words)| words);
        (declarations, words.unwrap_or_default())
    }

    fn declare(self, name: String, declarations: &mut Vec<Declaration>) -> Option<(Member, Vec<u32>)> {
        let (r#type, len, words) = match self {
            Self::Absent => return None,
            Self::Known(r#type, words) => (r#type.into(), None, words),
            Self::Struct(r#type, members) => {
                let words = declare_struct(&r#type, members, declarations);
                (r#type, None, words)
            }
            Self::Array(elements) => {
                let elements = Vec::from_iter(elements.into_iter().map(|it| it.declare(String::new(), declarations)));
                let (element, _) = elements.iter().flatten().next()?.clone();
                let len = elements.len();
                let words = elements.into_iter().flat_map(|it| it.map_or(vec![0; element.words], |(_, words)| words));
                (element.r#type, Some(len), words.collect())
            }
        };
        Some((Member { name, r#type, len, words: words.len() }, words))
    }
}

fn declare_struct(name: &str, members: Vec<(String, Param)>, declarations: &mut Vec<Declaration>) -> Vec<u32> {
    let mut members = Vec::from_iter(members.into_iter().filter_map(|(name, it)| it.declare(name, declarations)));
    // With the wide members first, only the end needs padding.
    members.sort_by_key(|(member, _)| Reverse(member.words.min(STRUCT_WORDS)));
    let used: usize = members.iter().map(|(member, _)| member.words).sum();
    let padding = 0..used.next_multiple_of(STRUCT_WORDS) - used;
    members.extend(padding.filter_map(|at| 0u32.param().declare(format!("padding{at}"), declarations)));

    let (members, words): (Vec<Member>, Vec<Vec<u32>>) = members.into_iter().unzip();
    let declaration = Declaration { name: name.into(), members };
    if !declarations.contains(&declaration) {
        declarations.push(declaration);
    }
    words.concat()
}

/// The word or pair that a shader finds at a `path` such as `x.chunks.1.first`.
#[cfg(test)]
pub(crate) fn param_at(declarations: &[Declaration], mut words: &[u32], path: &str) -> u64 {
    let (mut r#type, mut names) = ("Params", path.split('.'));
    while let Some(name) = names.next() {
        let members = &declarations.iter().find(|it| it.name == r#type).unwrap().members;
        let at = members.iter().position(|member| member.name == name).unwrap_or_else(|| panic!("no {path}"));
        let start: usize = members[..at].iter().map(|member| member.words).sum();
        (r#type, words) = (&members[at].r#type, &words[start..][..members[at].words]);
        if let Some(len) = members[at].len {
            words = words.chunks(words.len() / len).nth(names.next().unwrap().parse().unwrap()).unwrap();
        }
    }
    words.iter().rfold(0, |value, &word| value << 32 | u64::from(word))
}
