//! Reading tensors, always in row-major order. A read waits for the work before it and reports its late errors.

use std::collections::VecDeque;

use rayon::prelude::*;

use super::Tensor;
use crate::backend::wgpu::Readback;
use crate::layout::Layout;
use crate::runtime::{COPY_BYTES, PIECE_BYTES, PIECES_IN_FLIGHT, Waiting, host_vec};
use crate::{Element, Error, Result};

#[cfg(not(target_family = "wasm"))]
impl Tensor {
    /// The elements in row-major order. Fails unless `T` is their type, or if work that they depend on failed.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        pollster::block_on(self.read_elements(Waiting::Block))
    }

    /// As [`to_vec`](Self::to_vec), in little-endian bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        pollster::block_on(self.read_all(Waiting::Block))
    }

    /// Streams the elements in row-major order, with no full copy on the host or the device.
    ///
    /// `consume` is called for each piece in order, with the position of its first element and at most 16 MiB of whole
    /// elements. Its first error ends the download.
    pub fn read_pieces<E: From<Error>>(&self, consume: impl FnMut(u64, &[u8]) -> Result<(), E>) -> Result<(), E> {
        pollster::block_on(self.read(Waiting::Block, consume))
    }
}

impl Tensor {
    /// The asynchronous form of [`to_vec`](Self::to_vec).
    pub async fn to_vec_async<T: Element>(&self) -> Result<Vec<T>> {
        self.read_elements(Waiting::Yield).await
    }

    /// The asynchronous form of [`to_bytes`](Self::to_bytes).
    pub async fn to_bytes_async(&self) -> Result<Vec<u8>> {
        self.read_all(Waiting::Yield).await
    }

    /// The asynchronous form of [`read_pieces`](Self::read_pieces).
    pub async fn read_pieces_async<E: From<Error>>(
        &self,
        consume: impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read(Waiting::Yield, consume).await
    }

    async fn read_elements<T: Element>(&self, waiting: Waiting) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype() {
            return Err(Error::TypeMismatch { argument: "the tensor", expected: T::DTYPE, actual: self.dtype() });
        }
        self.read_all(waiting).await.map(T::from_stored)
    }

    async fn read_all<T: bytemuck::Pod>(&self, waiting: Waiting) -> Result<Vec<T>> {
        let size = self.dtype().size();
        let mut values = host_vec(self.len() * size / size_of::<T>() as u64)?;
        let all: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        // One core cannot keep up with the bus, least of all into pages that it has to fault in.
        let store = |first, piece: &[u8]| {
            let blocks = all[(first * size) as usize..][..piece.len()].par_chunks_mut(COPY_BYTES);
            blocks.zip(piece.par_chunks(COPY_BYTES)).for_each(|(block, source)| block.copy_from_slice(source));
            Ok::<_, Error>(())
        };
        self.read(waiting, store).await?;
        Ok(values)
    }

    async fn read<E: From<Error>>(
        &self,
        waiting: Waiting,
        mut consume: impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(gpu) = self.device().gpu().filter(|_| self.is_empty()) {
            gpu.settle(waiting).await?;
            return Ok(self.report()?);
        }
        let layout = &self.view().layout;
        let flat = layout.is_contiguous().then(|| layout.reshape(&[layout.len()])).transpose()?;
        let mut layouts = flat.as_ref().unwrap_or(layout).pieces(PIECE_BYTES / self.dtype().size());
        let (mut under_way, mut first) = (VecDeque::new(), 0);
        loop {
            for layout in layouts.by_ref().take(PIECES_IN_FLIGHT - under_way.len()) {
                under_way.push_back(self.start_piece(layout)?);
            }
            let Some((piece, readback)) = under_way.pop_front() else { return Ok(()) };
            let deliver = |bytes: &[u8]| {
                // Our own report comes first: an error that is told once must not be told by a copy instead.
                self.report().and_then(|()| piece.report())?;
                consume(first, bytes)
            };
            match readback {
                Some(readback) => readback.finish(waiting, deliver).await??,
                None => piece.lend_from_host(deliver)?,
            }
            first += piece.len();
        }
    }

    /// A piece as consecutive elements of our own storage, and its download unless that is on the host.
    fn start_piece(&self, layout: Layout) -> Result<(Tensor, Option<Readback>)> {
        let piece = self.with_layout(layout);
        let adopted = self.storage.on_wgpu().is_some_and(|storage| storage.is_adopted());
        let piece = if adopted { piece.cast(self.dtype())? } else { piece.contiguous()? };
        let (span, size) = (piece.view().layout.span(), self.dtype().size());
        let readback = piece.storage.on_wgpu().map(|storage| storage.start_read(span.start * size..span.end * size));
        Ok((piece, readback.transpose()?))
    }

    fn lend_from_host<E: From<Error>>(&self, consume: impl FnOnce(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut room = self.room_for_piece()?;
        let bytes = &mut bytemuck::cast_slice_mut(&mut room)[..(self.len() * self.dtype().size()) as usize];
        self.storage.on_cpu().inspect(|storage| storage.memory.read(self.offset(), bytes));
        consume(bytes)
    }

    fn report(&self) -> Result<()> {
        self.storage.on_wgpu().map_or(Ok(()), |storage| storage.report())
    }
}
