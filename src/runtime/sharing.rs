//! Slots of a plan that lie in one buffer, which wgpu will not bind both read-only and writable in one dispatch.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Driver, Region};
use crate::plan::{Binding, Plan, Slot};

/// For each of `regions`, the number of the first one in the same buffer; nothing if no buffer is shared.
pub(super) fn sharers<'a, D: Driver>(regions: impl Iterator<Item = &'a Region<D::Buffer>>) -> Vec<u32> {
    if D::FLAT_MEMORY {
        return Vec::new();
    }
    let mut firsts = BTreeMap::new();
    let sharers = Vec::from_iter(regions.zip(0..).map(|(it, number)| *firsts.entry(&it.buffer).or_insert(number)));
    if firsts.len() < sharers.len() { sharers } else { Vec::new() }
}

/// Makes writable each operand that shares a buffer with a writable one, and tells whether there was any.
///
/// `sharers` covers the plan's buffers, and after them either all of its scratch or none.
pub(super) fn share(plan: &mut Plan, sharers: &[u32], buffers: usize) -> bool {
    let sharer = |binding: &Binding| match binding.slot {
        Slot::Buffer(number) => sharers.get(number as usize).copied(),
        Slot::Scratch(number) => sharers.get(buffers + number as usize).copied(),
        Slot::Status => None,
    };
    let mut changed = false;
    for dispatch in &mut plan.dispatches {
        let clash = |bindings: &[Binding]| {
            let written = |buffer| bindings.iter().any(|other| other.writable && sharer(other) == Some(buffer));
            bindings.iter().position(|binding| !binding.writable && sharer(binding).is_some_and(written))
        };
        while let Some(at) = clash(&dispatch.bindings) {
            let mut end = 0;
            for operand in &mut Arc::make_mut(&mut dispatch.kernel).operands {
                let own = end..end + operand.chunks as usize;
                end = own.end;
                if own.contains(&at) {
                    operand.writable = true;
                    dispatch.bindings[own].iter_mut().for_each(|binding| binding.writable = true);
                }
            }
            changed = true;
        }
    }
    changed
}
