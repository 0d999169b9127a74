//! Prints a plan, one dispatch to a paragraph.

use std::fmt;

use super::{Binding, Plan, Slot};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (slot, bytes) in self.scratch.iter().enumerate() {
            writeln!(f, "scratch {slot}: {bytes} bytes")?;
        }
        for dispatch in &self.dispatches {
            let [width, height, _] = dispatch.workgroups;
            writeln!(f, "{}, {width}x{height} workgroups", dispatch.kernel.label())?;
            dispatch.bindings.iter().try_for_each(|binding| writeln!(f, "    {binding}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", if self.writable { "write" } else { "read " })?;
        match self.slot {
            Slot::Buffer(buffer) => write!(f, "buffer {buffer}, bytes {:?}", self.bytes),
            Slot::Scratch(slot) => write!(f, "scratch {slot}, bytes {:?}", self.bytes),
            Slot::Status => write!(f, "status"),
        }
    }
}
