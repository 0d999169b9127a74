//! Recording into an engine's own command encoder.

use std::mem::swap;

use super::guarded::UNMAPPABLE;
use super::{Commands, Wgpu};
use crate::runtime::{Awaited, DETACHED_RECEIPT_BYTES, Detached, dropped_work};
use crate::{Error, Result};

/// Adds a run to `encoder`. It ends when a poll of the device sees it finished.
///
/// The engine decides when it runs, so it counts its one mark apart from the device's, and takes a copy of that count.
pub(crate) fn encode(
    detached: &Detached<Wgpu>,
    awaited: Awaited<Wgpu>,
    encoder: &mut wgpu::CommandEncoder,
) -> Result<()> {
    let Wgpu { guarded, marks, .. } = &*detached.call.gpu.driver;
    let own_count = marks.bind(guarded, &detached.status)?;
    let mut commands = Commands::new(guarded, None)?;
    swap(commands.encoder(), encoder);
    detached.clear_status(&mut commands);
    detached.record(&mut commands);
    marks.add(commands.pass(), &own_count);
    detached.record_receipt(&mut commands);
    marks.copy_count(commands.encoder(), detached.receipt(), 1);
    swap(commands.encoder(), encoder);

    let receipt = detached.receipt().clone();
    encoder.map_buffer_on_submit(detached.receipt(), wgpu::MapMode::Read, ..DETACHED_RECEIPT_BYTES, move |mapped| {
        let Some(bytes) = mapped.ok().and_then(|()| receipt.get_mapped_range(..DETACHED_RECEIPT_BYTES).ok()) else {
            return awaited.fail(Error::DeviceLost(UNMAPPABLE.into()));
        };
        match bytemuck::pod_read_unaligned::<[u32; 2]>(&bytes[..size_of::<[u32; 2]>()]) {
            [1, device_marks] => awaited.finish(&bytes, device_marks),
            _ => awaited.fail(dropped_work()),
        }
    });
    Ok(())
}
