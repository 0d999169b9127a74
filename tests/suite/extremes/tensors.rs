//! Making, viewing and adopting tensors, and setting up devices.

use longstride::{BufferRange, DeviceOptions, MAX_ELEMENTS, MAX_RANK, TensorSpec};
use prop::collection::vec;

use super::*;
use crate::adoption::Engine;
use crate::support::{addresses, ramp};

fn shapes() -> impl Strategy<Value = Vec<u64>> {
    prop_oneof![8 => vec(numbers(), 0..4), 1 => vec(1..3u64, 8..10)]
}

/// The number of elements, if the shape is within the limits.
fn count(shape: &[u64]) -> Option<u64> {
    let room = shape.iter().try_fold(1, |count: u64, &len| count.checked_mul(len.max(1)))?;
    (room <= MAX_ELEMENTS && shape.len() <= MAX_RANK).then(|| shape.iter().product())
}

/// Whether a view stays within a storage of `len` elements.
fn stays_within(shape: &[u64], strides: impl Iterator<Item = i128>, offset: u64, len: u64) -> bool {
    count(shape).is_some_and(|count| {
        let reaches = Vec::from_iter(shape.iter().zip(strides).map(|(&len, stride)| (i128::from(len) - 1) * stride));
        let ends = [i128::min, i128::max].map(|side| reaches.iter().map(|&reach| side(reach, 0)).sum::<i128>());
        count == 0 || ends.iter().all(|end| (0..len.into()).contains(&(end + i128::from(offset))))
    })
}

/// The element of a ramp at these coordinates.
fn element(tensor: &Tensor, coordinates: &[u64]) -> u32 {
    let one = (0..).zip(coordinates).fold(tensor.clone(), |view, (dim, &at)| view.slice(dim, at..=at, 1).unwrap());
    one.to_vec().unwrap()[0]
}

/// Each corner of `view` must hold what `expected` says.
fn check_corners(view: &Tensor, expected: impl Fn(Vec<u64>) -> u32) {
    for corner in (0..1 << view.rank().min(3)).filter(|_| !view.is_empty()) {
        let coordinates = (0..).zip(view.shape()).map(|(dim, len)| (corner >> (dim % 3) & 1) * (len - 1));
        let coordinates = Vec::from_iter(coordinates);
        assert_eq!(element(view, &coordinates), expected(coordinates), "{view:?}");
    }
}

/// A view of up to 2^40 elements, with three dimensions.
fn huge_views() -> impl Strategy<Value = Tensor> {
    (edges(), any::<bool>()).prop_map(|(len, on_gpu)| {
        let storage = ramp(if on_gpu { &GPU } else { &CPU }, &[2, 1, 2]);
        storage.broadcast(&[2, len.min(MAX_ELEMENTS / 4), 2]).unwrap()
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn new_tensors(shape in shapes(), dtype in prop::sample::select(DType::ALL.to_vec()), strides in vec(numbers(), 10)) {
        let (count, spec, strides) = (count(&shape), TensorSpec::new(dtype, &shape), &strides[..shape.len()]);
        prop_assert_eq!(spec.as_ref().ok().map(TensorSpec::bytes), count.map(|count| count * dtype.size()));
        let fits = stays_within(&shape, strides.iter().map(|&stride| stride.into()), 0, MAX_ELEMENTS);
        prop_assert_eq!(spec.and_then(|spec| spec.with_strides(strides)).is_ok(), fits);
        for device in [&*CPU, &*GPU] {
            prop_assert_eq!(Tensor::from_slice(device, &shape, &[0f32; 4]).is_ok(), count == Some(4));
            prop_assert_eq!(Tensor::from_bytes(device, dtype, &shape, &[]).is_ok(), count == Some(0));
            if count.is_some_and(|count| (FEW..TOO_MANY).contains(&count)) {
                continue;
            }
            let bytes = |byte: u8| count.filter(|&count| count < FEW).map(|count| vec![byte; (count * dtype.size()) as usize]);
            prop_assert_eq!(Tensor::zeros(device, dtype, &shape).and_then(|it| it.to_bytes()).ok(), bytes(0));
            let ones = Tensor::from_pieces(device, dtype, &shape, |_, piece| {
                piece.fill(1);
                Ok::<_, Error>(())
            });
            prop_assert_eq!(ones.and_then(|it| it.to_bytes()).ok(), bytes(1));
        }
    }

    #[test]
    fn slices(x in huge_views(), dim in dims(), start in prop_oneof![0..2u64, edges()], end in numbers(), step in numbers(), inclusive: bool) {
        let view = if inclusive { x.slice(dim, start..=end, step) } else { x.slice(dim, start..end, step) };
        let end = end.saturating_add(inclusive.into());
        let dim = resolve(dim, 3).filter(|&dim| start <= end && end <= x.shape()[dim] && step > 0);
        prop_assert_eq!(view.is_ok(), dim.is_some());
        if let (Ok(view), Some(dim)) = (view, dim) {
            prop_assert_eq!(view.shape()[dim], (end - start).div_ceil(step));
            check_corners(&view, |mut at| {
                at[dim] = start + at[dim] * step;
                element(&x, &at)
            });
        }
    }

    #[test]
    fn permutations_and_flips(x in huge_views(), order in Just(vec![0, -2, 2]).prop_shuffle(), named in vec(dims(), 0..3)) {
        let named = [&order[named.len()..], &named].concat();
        let dims = Option::<Vec<usize>>::from_iter(named.iter().map(|&dim| resolve(dim, 3)));
        let dims = dims.filter(|dims| (0..3).all(|dim| dims.contains(&dim)));
        prop_assert_eq!([x.permute(&named).is_ok(), x.flip(&named).is_ok()], [dims.is_some(); 2]);
        if let Some(dims) = dims {
            let view = x.flip(&named)?.permute(&named)?;
            check_corners(&view, |at| {
                let mut source = [0; 3];
                dims.iter().zip(at).for_each(|(&dim, at)| source[dim] = x.shape()[dim] - 1 - at);
                element(&x, &source)
            });
        }
    }

    #[test]
    fn broadcasts_and_reshapes(x in huge_views(), shape in shapes()) {
        let (pair, wider) = (ramp(x.device(), &[2]), [&shape[..], &[2]].concat());
        prop_assert_eq!(pair.broadcast(&wider).is_ok(), count(&wider).is_some());
        prop_assert!(x.reshape(&shape).is_err() || count(&shape) == Some(x.len()));
        if let (Ok(view), Some(rows)) = (pair.broadcast(&wider), count(&shape)) {
            for view in [view.reshape(&[rows, 2])?, view.reshape(&[rows, 2])?.reshape(&wider)?] {
                check_corners(&view, |at| at[at.len() - 1] as u32);
            }
            prop_assert!(view.len() < TOO_MANY || view.contiguous().is_err() && view.to_bytes().is_err());
        }
    }

    #[test]
    fn strided_views(x in huge_views(), dims in vec((numbers(), prop_oneof![Just(0), signed()]), 0..4), offset in prop_oneof![0..4u64, edges()]) {
        let (shape, strides): (Vec<u64>, Vec<i64>) = dims.into_iter().unzip();
        let view = x.as_strided(&shape, &strides, offset);
        prop_assert_eq!(view.is_ok(), stays_within(&shape, strides.iter().map(|&stride| stride.into()), offset, 4));
        if let Ok(view) = view {
            check_corners(&view, |at| at.iter().zip(&strides).fold(offset as i64, |sum, (&at, stride)| sum + at as i64 * stride) as u32);
            if view.len() < FEW && !view.is_empty() {
                prop_assert_eq!(view.cast(DType::U32)?.to_vec::<u32>()?, addresses(&view));
            }
        }
    }
}

#[test]
fn adopted_buffers() {
    let (engine, bytes) = (Engine::new(), Vec::from_iter(0..32));
    let (device, buffer) = (engine.adopt(Default::default()).unwrap(), &engine.buffer(&bytes));
    proptest!(config(), |(dtype in prop::sample::select(DType::ALL.to_vec()), offset in numbers(), len in numbers(), stride in numbers())| {
        let part = |start: u128, len: u64| {
            let end = start + u128::from(len) * u128::from(dtype.size());
            (end <= 32).then(|| bytes[start as usize..end as usize].to_vec())
        };
        let tensor = Tensor::from_wgpu(&device, dtype, &[len], &[BufferRange { buffer, offset, len }]);
        prop_assert_eq!(tensor.and_then(|it| it.to_bytes()).ok(), part(u128::from(offset) * u128::from(dtype.size()), len));

        if let Ok(spec) = TensorSpec::new(dtype, &[len]).and_then(|spec| spec.with_strides(&[stride])) {
            let expected = part(offset.into(), if len == 0 { 0 } else { (len - 1) * stride + 1 });
            let tensor = Tensor::from_wgpu_buffer(&device, &spec, buffer, offset);
            let first = tensor.and_then(|it| it.slice(0, ..len.min(1), 1)?.to_bytes());
            let expected = expected.filter(|_| offset % dtype.size() == 0).and(part(offset.into(), len.min(1)));
            prop_assert_eq!(first.ok(), expected);
        }
    });
}

#[test]
fn device_settings() {
    let engine = Engine::new();
    proptest!(Config { cases: 32, ..config() }, |(bytes in edges())| {
        let device = engine.adopt(DeviceOptions { chunk_bytes: Some(bytes), ..Default::default() });
        prop_assert_eq!(device.is_ok(), bytes >= 256 && bytes.is_power_of_two());
        for device in device.iter().chain([&*GPU, &*CPU]) {
            device.set_cache_limit(bytes);
            prop_assert_eq!(ramp(device, &[3]).to_vec::<u32>()?, [0, 1, 2]);
        }
    });
}
