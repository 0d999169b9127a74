//! Prints a plan, one dispatch to a paragraph.

use std::fmt;

use super::device::Work;
use super::output::{Binding, Choice, Plan, Slot};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (slot, bytes) in self.scratch.iter().enumerate() {
            writeln!(f, "scratch {slot}: {bytes} bytes")?;
        }
        let mut choices = self.choices.iter().peekable();
        for (number, dispatch) in self.dispatches.iter().enumerate() {
            while let Some(choice) = choices.next_if(|choice| choice.dispatch == number) {
                writeln!(f, "{choice}")?;
            }
            let [width, height, _] = dispatch.workgroups;
            writeln!(f, "{}, {width}x{height} workgroups", dispatch.kernel.label())?;
            dispatch.bindings.iter().try_for_each(|binding| writeln!(f, "    {binding}"))?;
        }
        let work = self.dispatches.iter().fold(Work::default(), |work, dispatch| work + dispatch.work);
        writeln!(f, "predicted {:.1} µs for {work}", self.picoseconds / 1e6)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (rank, (strategy, picoseconds)) in self.offers.iter().enumerate() {
            let lead = match rank {
                0 => "chose",
                1 => " over",
                _ => " and",
            };
            write!(f, "{lead} {strategy:?} at {:.1} µs", picoseconds / 1e6)?;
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
