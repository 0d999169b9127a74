//! An index that is grouped once, and then serves many reductions.

use super::Tensor;
use crate::op::check_list;
use crate::{Combine, DType, Error, Operation, Result, ScanOptions, SegmentOptions, SortOptions};

/// The entries of an index, grouped by the position that each names.
///
/// [`reduce`](Self::reduce) gives what [`Tensor::index_reduce`] would put into zeros, without the old values. But the
/// index is sorted only once, so this is for one that serves many times, as the edges of a graph do at each layer.
///
/// ```
/// use longstride::{Combine, Device, Groups, Tensor};
///
/// let receivers = Tensor::from_slice(&Device::cpu(), &[3], &[2, 0, 2])?;
/// let groups = Groups::of(&receivers, 3)?;
/// let messages = Tensor::from_slice(receivers.device(), &[3], &[10f32, 20., 30.])?;
/// assert_eq!(groups.reduce(&messages, 0, Combine::Sum)?.to_vec::<f32>()?, [20., 0., 40.]);
/// assert_eq!(groups.reduce(&messages, 0, Combine::Amax)?.to_vec::<f32>()?, [20., 0., 30.]);
/// # Ok::<(), longstride::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Groups {
    offsets: Tensor,
    order: Tensor,
}

impl Groups {
    /// Groups a list of indices in `0..len`, on its device and with no read-back. Later changes to `index` have no effect.
    ///
    /// # Errors
    /// Those of [`Tensor::index_add`], which counts the entries. So an index outside `0..len` gives
    /// [`Error::IndexOutOfRange`] under that name, and on a GPU it [is late](crate::manual::tensors#when-errors-surface).
    pub fn of(index: &Tensor, len: u64) -> Result<Self> {
        check_list("index", &index.view().layout)?;
        let device = index.device();
        let dtype = if i32::try_from(index.len()).is_ok() { DType::I32 } else { DType::I64 };
        let one = Tensor::zeros(device, dtype, &[1])?;
        one.fill(1)?;

        // The count after the last group stays 0. It is there so that the scan gives the end of that group.
        let counts = Tensor::zeros(device, dtype, &[len.saturating_add(1)])?;
        counts.slice(0, ..len, 1)?.index_add(0, index, &one.broadcast(index.shape())?, 1)?;
        let offsets = counts.cumsum(ScanOptions::from(0).exclusive(true).dtype(dtype))?;
        let order = index.argsort(SortOptions::from(0).dtype(dtype))?;
        Ok(Self { offsets, order })
    }

    /// Along `dim`, result `i` combines the slices of `source` whose index is `i`, or is 0 if there are none.
    ///
    /// # Errors
    /// Unless `source` has a slice along `dim` for each index; and as [`Tensor::segment_reduce`].
    pub fn reduce(&self, source: &Tensor, dim: isize, combine: Combine) -> Result<Tensor> {
        let at = source.view().layout.dim("dim", dim)?;
        if source.shape()[at] != self.order.len() {
            let mut expected = source.shape().to_vec();
            expected[at] = self.order.len();
            return Err(Error::ShapeMismatch { argument: "source", expected, actual: source.shape().into() });
        }
        let operation = Operation::segment_reduce(SegmentOptions::from(dim).order(true), combine);
        operation.single(&[source, &self.offsets, &self.order])
    }

    /// Where each group starts in [`order`](Self::order), and then where the last one ends. Its type is that of `order`.
    pub fn offsets(&self) -> &Tensor {
        &self.offsets
    }

    /// The places in the index, group by group and rising within each. They are `i32`, or `i64` from 2^31 indices on.
    pub fn order(&self) -> &Tensor {
        &self.order
    }
}
