//! The one cost model. Strategies count their work, and the device's profile prices it.

use std::fmt;
use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Defines [`Work`] and [`Profile`], which have a field for each event.
macro_rules! events {
    ($($(#[$doc:meta])* $event:ident = $picoseconds:literal,)*) => {
        /// How often each event happens, over all invocations.
        #[derive(Clone, Copy, Debug, Default)]
        pub(in crate::plan) struct Work {
            $($(#[$doc])* pub $event: f64,)*
        }

        /// The picoseconds that each kind of event adds to a kernel which keeps a GPU busy.
        ///
        /// The planner chooses among its kernels by these prices. The default ones are an NVIDIA H100's.
        /// `benches/fit_profile.py` measures those of another GPU and prints them as JSON, for
        /// [`Device::set_profile`](crate::Device::set_profile).
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Profile {
            $($(#[$doc])* pub $event: f64,)*
        }

        impl Default for Profile {
            fn default() -> Self {
                Self { $($event: $picoseconds,)* }
            }
        }

        impl Profile {
            fn prices(&self) -> impl Iterator<Item = (&'static str, f64)> {
                [$((stringify!($event), self.$event),)*].into_iter()
            }
        }

        impl Work {
            fn counts(&self) -> impl Iterator<Item = (&'static str, f64)> {
                [$((stringify!($event), self.$event),)*].into_iter()
            }
        }

        impl Add for Work {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self { $($event: self.$event + other.$event,)* }
            }
        }

        impl Mul<f64> for Work {
            type Output = Self;

            fn mul(self, times: f64) -> Self {
                Self { $($event: self.$event * times,)* }
            }
        }
    };
}

// The prices are what benches/fit_profile.py found on an H100 80GB HBM3, under Vulkan with driver 580.178.
events! {
    /// A byte that is read or written in order.
    bytes = 0.389,
    /// An access to a place in memory that is far from the one before.
    random_accesses = 13.6,
    /// An arithmetic instruction of one invocation.
    instructions = 0.0287,
    /// A load or a store of one invocation.
    accesses = 0.289,
    /// A cache line that the accesses of 32 neighbouring invocations touch.
    cache_lines = 0.759,
    /// A store that fills only part of a 32-byte sector.
    partial_stores = 5.56,
    /// An atomic operation on a buffer.
    atomics = 1.57,
    /// An access to a word of workgroup memory.
    shared_words = 0.116,
    /// A barrier at which 128 invocations wait for their loads, with nothing else to do.
    barriers = 1270.0,
    /// The start of a kernel.
    dispatches = 6940000.0,
}

/// Prices are kept in this range, in picoseconds, so that their products stay finite.
const PRICES: std::ops::RangeInclusive<f64> = 1e-6..=1e12;

impl Profile {
    /// Memory and the cores work side by side, but neither hides the other entirely. Waiting comes on top.
    pub(in crate::plan) fn picoseconds(&self, work: &Work) -> f64 {
        let memory = self.bytes * work.bytes + self.random_accesses * work.random_accesses;
        let cores = self.instructions * work.instructions
            + self.accesses * work.accesses
            + self.cache_lines * work.cache_lines
            + self.partial_stores * work.partial_stores
            + self.atomics * work.atomics
            + self.shared_words * work.shared_words;
        (memory * memory + cores * cores).sqrt() + self.barriers * work.barriers + self.dispatches * work.dispatches
    }

    /// The time of a running kernel, as the bytes that memory could move meanwhile.
    pub(in crate::plan) fn as_bytes(&self, work: &Work) -> u64 {
        (self.picoseconds(&Work { dispatches: 0.0, ..*work }) / self.bytes) as u64
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Some((event, price)) = self.prices().find(|(_, price)| !PRICES.contains(price)) else { return Ok(()) };
        let (least, most) = PRICES.into_inner();
        Err(Error::invalid("profile", format!("{event} is {price}, but must be from {least:e} to {most:e}")))
    }
}

impl Work {
    /// One dispatch that moves so many bytes.
    pub fn streaming(bytes: u64) -> Self {
        Self { bytes: bytes as f64, dispatches: 1.0, ..Self::default() }
    }

    pub fn instructions(count: u64) -> Self {
        Self { instructions: count as f64, ..Self::default() }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts =
            self.counts().filter(|&(_, count)| count > 0.0).map(|(event, count)| format!("{count:.0} {event}"));
        f.write_str(&Vec::from_iter(counts).join(", "))
    }
}
