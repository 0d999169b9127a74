//! The back ends: each keeps storage, moves bytes and runs tasks.

pub(crate) mod cpu;
pub(crate) mod wgpu;
