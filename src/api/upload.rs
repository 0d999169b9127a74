//! Making tensors. All are row-major.

use std::ops::Range;

use super::engine::by_backend;
use super::{Device, Tensor};
use crate::layout::Layout;
use crate::runtime::PIECE_BYTES;
use crate::{DType, Element, Error, Result};

impl Tensor {
    /// A tensor of zeros.
    pub fn zeros(device: &Device, dtype: DType, shape: &[u64]) -> Result<Self> {
        let tensor = Self::allocate_to_fill(device, dtype, shape)?;
        by_backend!(Data, &tensor.storage.data, Cpu(_) => (), Gpu(storage) => storage.clear(tensor.len() * dtype.size())?);
        Ok(tensor)
    }

    /// A tensor of `values`, which must be as many as `shape` has elements.
    pub fn from_slice<T: Element>(device: &Device, shape: &[u64], values: &[T]) -> Result<Self> {
        check_len("values", values.len(), shape, 1)?;
        Self::from_bytes(device, T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// A tensor of little-endian `bytes`, which need no alignment.
    pub fn from_bytes(device: &Device, dtype: DType, shape: &[u64], bytes: &[u8]) -> Result<Self> {
        check_len("bytes", bytes.len(), shape, dtype.size())?;
        let tensor = Self::allocate_to_fill(device, dtype, shape)?;
        for piece in tensor.byte_pieces() {
            tensor.write(piece.start, &bytes[piece.start as usize..piece.end as usize])?;
        }
        Ok(tensor)
    }

    /// A tensor that is generated or streamed, and never whole on the host.
    ///
    /// `fill` is called for each piece in order, with the position of its first element and room for at most 16 MiB of
    /// whole, aligned elements. It must overwrite all of that room. Its first error ends the upload.
    ///
    /// ```
    /// # use longstride::{DType, Device, Error, Tensor};
    /// let ramp = Tensor::from_pieces(&Device::cpu(), DType::U8, &[2, 2], |first, bytes| {
    ///     bytes.iter_mut().zip(first..).for_each(|(byte, position)| *byte = position as u8);
    ///     Ok::<_, Error>(())
    /// })?;
    /// assert_eq!(ramp.to_vec::<u8>()?, [0, 1, 2, 3]);
    /// # Ok::<_, Error>(())
    /// ```
    pub fn from_pieces<E: From<Error>>(
        device: &Device,
        dtype: DType,
        shape: &[u64],
        mut fill: impl FnMut(u64, &mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let tensor = Self::allocate_to_fill(device, dtype, shape)?;
        let mut room = tensor.room_for_piece()?;
        for piece in tensor.byte_pieces() {
            let bytes = &mut bytemuck::cast_slice_mut(&mut room)[..(piece.end - piece.start) as usize];
            fill(piece.start / dtype.size(), bytes)?;
            tensor.write(piece.start, bytes)?;
        }
        Ok(tensor)
    }

    /// Even if it is empty and nothing is written, a failed call is not to take it for an output of its own.
    fn allocate_to_fill(device: &Device, dtype: DType, shape: &[u64]) -> Result<Self> {
        let tensor = Self::allocate_dense(device, dtype, shape)?;
        by_backend!(Data, &tensor.storage.data, Cpu(_) => (), Gpu(storage) => storage.note_contents());
        Ok(tensor)
    }

    /// Host memory for one piece, aligned for any element.
    pub(super) fn room_for_piece(&self) -> Result<Vec<u64>> {
        self.device().host_vec(PIECE_BYTES.min(self.len() * self.dtype().size()).div_ceil(8))
    }

    fn byte_pieces(&self) -> impl Iterator<Item = Range<u64>> {
        let total = self.len() * self.dtype().size();
        (0..total).step_by(PIECE_BYTES as usize).map(move |start| start..total.min(start + PIECE_BYTES))
    }

    fn write(&self, start: u64, bytes: &[u8]) -> Result<()> {
        by_backend!(Data, &self.storage.data,
            Cpu(storage) => storage.memory.write(start / self.dtype().size(), bytes),
            Gpu(storage) => storage.write(start, bytes)?,
        );
        Ok(())
    }
}

pub(super) fn check_len(argument: &'static str, len: usize, shape: &[u64], per_element: u64) -> Result<()> {
    let needed = Layout::dense(shape)?.len() * per_element;
    if len as u64 != needed {
        return Err(Error::invalid(argument, format!("there are {len}, but shape {shape:?} needs {needed}")));
    }
    Ok(())
}
