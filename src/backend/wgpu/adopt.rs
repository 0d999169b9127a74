//! An engine's buffers.

use crate::runtime::Extent;
use crate::{DType, Error, MAX_ELEMENTS, Result};

/// Consecutive elements in a wgpu buffer.
#[derive(Clone, Copy, Debug)]
pub struct BufferRange<'a> {
    /// A buffer with [`wgpu::BufferUsages::STORAGE`].
    pub buffer: &'a wgpu::Buffer,
    /// Where the range starts, in elements from the start of the buffer.
    pub offset: u64,
    /// The number of elements.
    pub len: u64,
}

/// The bytes of `ranges`, and their number of elements.
pub(crate) fn extents(dtype: DType, ranges: &[BufferRange]) -> Result<(Vec<Extent<wgpu::Buffer>>, u64)> {
    let extents = ranges.iter().enumerate().map(|(number, range)| {
        extent(range, dtype).map_err(|reason| Error::invalid("ranges", format!("range {number} {reason}")))
    });
    let mut extents = extents.collect::<Result<Vec<_>>>()?;
    extents.retain(|extent| !extent.bytes.is_empty());

    let mut sorted: Vec<_> = extents.iter().map(|it| (&it.buffer, it.bytes.start, it.bytes.end)).collect();
    sorted.sort();
    if sorted.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].2 > pair[1].1) {
        return Err(Error::invalid("ranges", "two of them overlap"));
    }
    let len = ranges.iter().fold(0, |len, range| range.len.saturating_add(len));
    if len > MAX_ELEMENTS {
        return Err(Error::TooLarge { what: format!("a storage of {len} elements"), limit: MAX_ELEMENTS });
    }
    Ok((extents, len))
}

fn extent(&BufferRange { buffer, offset, len }: &BufferRange, dtype: DType) -> Result<Extent<wgpu::Buffer>, String> {
    if !buffer.usage().contains(wgpu::BufferUsages::STORAGE) {
        return Err("is in a buffer that was created without `BufferUsages::STORAGE`".into());
    }
    // Shaders see whole words.
    let usable = buffer.size() - buffer.size() % 4;
    let needed = ((u128::from(offset) + u128::from(len)) * u128::from(dtype.size())).next_multiple_of(4);
    if needed > usable.into() {
        let size = buffer.size();
        return Err(format!(
            "needs a buffer of {needed} bytes for {len} {dtype} elements at offset {offset}, but has one of {size}"
        ));
    }
    Ok(Extent {
        buffer: buffer.clone(),
        buffer_bytes: usable.min((needed as u64).next_multiple_of(16)),
        bytes: offset * dtype.size()..(offset + len) * dtype.size(),
    })
}
