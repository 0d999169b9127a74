//! Recording into an engine's own command encoder.

use std::mem::swap;

use super::Wgpu;
use crate::runtime::{Awaited, Detached, Driver, Shareable};
use crate::{Error, Result};

/// Adds a run to `encoder`. It is settled, and `held` is dropped, when a poll of the device sees it finished.
pub(crate) fn encode(awaited: Awaited<Wgpu>, encoder: &mut wgpu::CommandEncoder, held: impl Shareable) -> Result<()> {
    let detached = &awaited.detached;
    let mut commands = detached.call.gpu.driver.begin()?;
    swap(&mut commands.encoder, encoder);
    detached.record(&mut commands);
    detached.record_receipt(&mut commands);
    swap(commands.encoder(), encoder);

    let receipt = detached.receipt.clone();
    encoder.map_buffer_on_submit(&receipt, wgpu::MapMode::Read, ..Detached::<Wgpu>::RECEIPT_BYTES, move |mapped| {
        awaited.settle(mapped.map_err(|_| Error::DeviceLost("it no longer maps buffers".into())));
        drop(held);
    });
    Ok(())
}
