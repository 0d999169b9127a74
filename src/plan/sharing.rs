//! Slots that turn out to lie in one buffer, once a plan has been made.
//!
//! wgpu refuses a buffer that one dispatch binds both read-only and writable, even in ranges that do not meet. WebGPU
//! also refuses writable bindings that do meet.

use std::sync::Arc;

use super::output::{Binding, Plan, Slot};

impl Plan {
    /// Whether a dispatch has writable bindings that overlap. `place` gives each slot's buffer and its first byte there.
    pub fn aliases<B: PartialEq>(&self, place: impl Fn(Slot) -> (B, u64)) -> bool {
        let meet = |a: &Binding, b: &Binding| {
            let ((a_buffer, a_start), (b_buffer, b_start)) = (place(a.slot), place(b.slot));
            a_buffer == b_buffer
                && a_start + a.bytes.start < b_start + b.bytes.end
                && b_start + b.bytes.start < a_start + a.bytes.end
        };
        self.dispatches.iter().any(|dispatch| {
            let written = || dispatch.bindings.iter().filter(|binding| binding.writable);
            written().enumerate().any(|(at, binding)| written().take(at).any(|earlier| meet(earlier, binding)))
        })
    }

    /// Makes writable each operand that shares a buffer with a writable one, and tells whether there was any. The plan
    /// may then have [aliases](Self::aliases).
    ///
    /// Slots share a buffer if `buffer_of` gives the same for them.
    pub fn share<B: PartialEq>(&mut self, buffer_of: impl Fn(Slot) -> B) -> bool {
        let clash = |bindings: &[Binding]| {
            let written = |slot| bindings.iter().any(|it| it.writable && buffer_of(it.slot) == buffer_of(slot));
            bindings.iter().position(|binding| !binding.writable && written(binding.slot))
        };
        let mut changed = false;
        for dispatch in &mut self.dispatches {
            while let Some(at) = clash(&dispatch.bindings) {
                let mut own = 0..0;
                for operand in &mut Arc::make_mut(&mut dispatch.kernel).operands {
                    own = own.end..own.end + operand.chunks as usize;
                    if own.contains(&at) {
                        operand.writable = true;
                        dispatch.bindings[own.clone()].iter_mut().for_each(|binding| binding.writable = true);
                    }
                }
                changed = true;
            }
        }
        changed
    }
}
