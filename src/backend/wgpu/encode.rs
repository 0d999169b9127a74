//! Recording into an engine's own command encoder.

use std::mem::swap;

use super::guarded::UNMAPPABLE;
use super::{Commands, Wgpu};
use crate::runtime::{Awaited, Detached, Shareable};
use crate::{Error, Result};

/// Adds a run to `encoder`. It is settled, and `held` is dropped, when a poll of the device sees it finished.
pub(crate) fn encode(awaited: Awaited<Wgpu>, encoder: &mut wgpu::CommandEncoder, held: impl Shareable) -> Result<()> {
    let detached = &awaited.detached;
    let mut commands = Commands::new(&detached.call.gpu.driver.guarded, None)?;
    swap(commands.encoder(), encoder);
    detached.record(&mut commands);
    detached.record_receipt(&mut commands);
    swap(commands.encoder(), encoder);

    let receipt = detached.receipt.clone();
    encoder.map_buffer_on_submit(&receipt, wgpu::MapMode::Read, ..Detached::<Wgpu>::RECEIPT_BYTES, move |mapped| {
        awaited.settle(mapped.map_err(|_| Error::DeviceLost(UNMAPPABLE.into())));
        drop(held);
    });
    Ok(())
}
