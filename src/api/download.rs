//! Reading tensors, always in row-major order. A read waits for the work before it and reports its late errors.

use std::collections::VecDeque;

use super::Tensor;
use super::engine::by_backend;
#[cfg(not(target_family = "wasm"))]
use super::upload::check_len;
use crate::layout::Layout;
use crate::runtime::{self, Driver, Gpu, PIECE_BYTES, PIECES_IN_FLIGHT, Readback, Waiting, copy_in_parallel};
use crate::{Element, Error, Result};

#[cfg(not(target_family = "wasm"))]
impl Tensor {
    /// The elements in row-major order. Fails unless `T` is their type, or with a late error that
    /// [concerns them](crate::Device).
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        pollster::block_on(self.read_elements(Waiting::Block))
    }

    /// As [`to_vec`](Self::to_vec), in little-endian bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        pollster::block_on(self.read_all(Waiting::Block))
    }

    /// As [`to_bytes`](Self::to_bytes), into memory of the caller's that has exactly their size.
    ///
    /// For large tensors this is faster, since the system need not find fresh pages.
    pub fn read_into(&self, bytes: &mut [u8]) -> Result<()> {
        check_len("bytes", bytes.len(), self.shape(), self.dtype().size())?;
        pollster::block_on(self.read_to(Waiting::Block, bytes))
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
        let mut values = self.device().host_vec(self.len() * self.dtype().size() / size_of::<T>() as u64)?;
        self.read_to(waiting, bytemuck::cast_slice_mut(&mut values)).await?;
        Ok(values)
    }

    async fn read_to(&self, waiting: Waiting, all: &mut [u8]) -> Result<()> {
        let store = |first, piece: &[u8]| {
            copy_in_parallel(&mut all[(first * self.dtype().size()) as usize..][..piece.len()], piece);
            Ok(())
        };
        self.read(waiting, store).await
    }

    async fn read<E: From<Error>>(
        &self,
        waiting: Waiting,
        mut consume: impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let layout = &self.view().layout;
        let flat = layout.is_contiguous().then(|| layout.reshape(&[layout.len()])).transpose()?;
        let layouts = flat.as_ref().unwrap_or(layout).pieces(PIECE_BYTES / self.dtype().size());
        let mut first = 0;
        let deliver = |bytes: &[u8]| {
            let next = first + bytes.len() as u64 / self.dtype().size();
            consume(std::mem::replace(&mut first, next), bytes)
        };
        by_backend!(Engine, self.device().engine(),
            Cpu(_) => self.read_from_host(layouts, deliver),
            Gpu(gpu) => self.read_from_gpu(gpu, layouts, waiting, deliver).await,
        )
    }

    fn read_from_host<E: From<Error>>(
        &self,
        layouts: impl Iterator<Item = Layout>,
        mut consume: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut room = self.room_for_piece()?;
        for layout in layouts {
            let piece = self.with_layout(layout).contiguous()?;
            let bytes = &mut bytemuck::cast_slice_mut(&mut room)[..(piece.len() * self.dtype().size()) as usize];
            piece.storage.on_cpu().inspect(|storage| storage.memory.read(piece.offset(), bytes));
            consume(bytes)?;
        }
        Ok(())
    }

    async fn read_from_gpu<D: Driver, E: From<Error>>(
        &self,
        gpu: &Gpu<D>,
        mut layouts: impl Iterator<Item = Layout>,
        waiting: Waiting,
        mut consume: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        // This covers all pieces, so that none is handed out if a later one has failed.
        let inquiry = self.stored_on::<D>()?.inquire(&self.view().layout)?;
        if self.is_empty() {
            gpu.settle(waiting).await?;
            return Ok(inquiry.report()?);
        }
        let mut under_way = VecDeque::new();
        loop {
            for layout in layouts.by_ref().take(PIECES_IN_FLIGHT - under_way.len()) {
                under_way.push_back(self.start_piece::<D>(layout)?);
            }
            let Some(readback) = under_way.pop_front() else { return Ok(()) };
            let deliver = |bytes: &[u8]| {
                inquiry.report()?;
                consume(bytes)
            };
            readback.finish(waiting, deliver).await??;
        }
    }

    /// Starts to download a piece, as consecutive elements of our own storage.
    fn start_piece<D: Driver>(&self, layout: Layout) -> Result<Readback<D>> {
        let piece = self.with_layout(layout);
        let piece = if self.stored_on::<D>()?.is_adopted() { piece.cast(self.dtype())? } else { piece.contiguous()? };
        let (span, size) = (piece.view().layout.span(), self.dtype().size());
        piece.stored_on()?.start_read(span.start * size..span.end * size)
    }

    pub(super) fn stored_on<D: Driver>(&self) -> Result<&runtime::Storage<D>> {
        self.storage.on_gpu().ok_or(Error::DeviceMismatch { argument: "the tensor" })
    }
}
