//! How much of the host's memory this process can have.

use super::Space;

#[cfg(not(target_family = "wasm"))]
pub(super) fn space() -> Option<Space> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let machine = Space { total: system.total_memory(), free: system.available_memory() };
    let spaces = (machine.total > 0).then_some(machine).into_iter();
    #[cfg(target_os = "linux")]
    let spaces = spaces.chain(super::cgroup::spaces("/proc/self".as_ref()));
    spaces.reduce(|a, b| Space { total: a.total.min(b.total), free: a.free.min(b.free) })
}

/// WebAssembly does not overcommit.
#[cfg(target_family = "wasm")]
pub(super) fn space() -> Option<Space> {
    None
}
