//! Copies from and to the arrays of the ndarray crate.

use ndarray::{ArrayD, ArrayRef, Dimension};

use super::{Device, Tensor};
use crate::{Element, Error, Result};

/// # With the feature `ndarray`
impl Tensor {
    /// A row-major copy of an array or a view with any strides. It makes no second copy on the host.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let array = ndarray::array![[1, 2, 3], [4, 5, 6]];
    /// let x = Tensor::from_ndarray(&Device::cpu(), &array.t())?;
    /// assert_eq!(x.amax(1)?.to_ndarray::<i32>()?, ndarray::array![4, 5, 6].into_dyn());
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn from_ndarray<T: Element, D: Dimension>(device: &Device, array: &ArrayRef<T, D>) -> Result<Self> {
        let shape = Vec::from_iter(array.shape().iter().map(|&len| len as u64));
        if let Some(values) = array.as_slice() {
            return Self::from_slice(device, &shape, values);
        }
        let mut values = array.iter();
        Self::from_pieces(device, T::DTYPE, &shape, |_, piece| {
            for (bytes, value) in piece.chunks_exact_mut(size_of::<T>()).zip(&mut values) {
                bytes.copy_from_slice(bytemuck::bytes_of(value));
            }
            Ok(())
        })
    }

    /// As [`to_vec`](Self::to_vec), in an array of this tensor's shape.
    #[cfg(not(target_family = "wasm"))]
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        self.shaped(self.to_vec()?)
    }

    /// The asynchronous form of [`to_ndarray`](Self::to_ndarray).
    pub async fn to_ndarray_async<T: Element>(&self) -> Result<ArrayD<T>> {
        self.shaped(self.to_vec_async().await?)
    }

    fn shaped<T>(&self, values: Vec<T>) -> Result<ArrayD<T>> {
        let shape = Vec::from_iter(self.shape().iter().map(|&len| len.try_into().unwrap_or(usize::MAX)));
        ArrayD::from_shape_vec(shape, values).map_err(|_| Error::TooLarge {
            what: format!("an array of shape {:?}", self.shape()),
            limit: isize::MAX as u64,
        })
    }
}
