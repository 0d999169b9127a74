//! The cache of freed buffers.

use longstride::{DType, Device, Divisor, Error, IndexDim, Indices, Tensor, Window};

use crate::support::{open, ramp, tiny_chunks};

const MIB: u64 = 1 << 20;

fn mebibytes(device: &Device, count: u64) -> Tensor {
    Tensor::zeros(device, DType::U8, &[count * MIB]).unwrap()
}

fn in_use_cached_peak(device: &Device) -> [u64; 3] {
    let memory = device.memory();
    [memory.in_use, memory.cached, memory.peak].map(|bytes| bytes / MIB)
}

#[test]
fn freed_buffers_are_reused_until_they_are_trimmed() {
    let device = open(Default::default());
    for _ in 0..10 {
        let _held = mebibytes(&device, 8);
        assert_eq!(in_use_cached_peak(&device), [8, 0, 8]);
    }
    assert_eq!(in_use_cached_peak(&device), [0, 8, 8]);
    device.trim_cache();
    assert_eq!(in_use_cached_peak(&device), [0, 0, 8]);
    device.reset_peak();
    assert_eq!(in_use_cached_peak(&device), [0, 0, 0]);
    assert_eq!(device.wait(), Ok(()));
}

#[test]
fn small_buffers_are_reused_from_the_next_batch_on() {
    let device = open(Default::default());
    for _ in 0..10 {
        (0..3).for_each(|_| drop(mebibytes(&device, 1)));
        device.flush().unwrap();
        assert_eq!(in_use_cached_peak(&device), [0, 3, 3]);
    }
}

#[test]
fn the_oldest_buffers_go_when_the_cache_is_over_its_limit() {
    let device = open(Default::default());
    device.set_cache_limit(6 * MIB);
    drop([1, 2, 4, 8].map(|count| mebibytes(&device, count)));
    device.wait().unwrap();
    assert_eq!(in_use_cached_peak(&device), [0, 6, 15]);
    device.set_cache_limit(5 * MIB);
    assert_eq!(in_use_cached_peak(&device), [0, 4, 15]);
}

#[test]
fn a_loop_that_never_waits_holds_little_more_than_the_cache_limit() {
    let same: fn(u64) -> u64 = |_| 16;
    for (size, lingering) in [(same, 0), (|round| 9 + round % 23, 32)] {
        let device = open(Default::default());
        device.set_cache_limit(8 * MIB);
        let allocated = || Some(device.as_wgpu()?.0.generate_allocator_report()?.total_allocated_bytes);
        let before = allocated();
        for round in 0..40 {
            drop(mebibytes(&device, size(round)));
            let memory = device.memory();
            assert!(memory.peak <= (8 + lingering + 32) * MIB, "{memory:?} in round {round}");
            let taken = allocated().zip(before).map_or(0, |(now, before)| now.saturating_sub(before));
            assert!(taken <= memory.in_use + memory.cached + MIB, "the driver holds {taken} bytes for {memory:?}");
        }
        assert_eq!((device.wait(), device.memory().in_use), (Ok(()), 0));
    }
}

#[test]
fn work_survives_the_eviction_of_its_buffers() {
    let device = open(tiny_chunks());
    device.set_cache_limit(0);
    let flipped = (0..101).fold(ramp(&device, &[200]), |x, _| x.flip(&[0]).unwrap().contiguous().unwrap());
    assert_eq!(flipped.to_vec::<u32>().unwrap(), Vec::from_iter((0..200).rev()));
    drop(flipped);
    assert_eq!((device.memory().in_use, device.memory().cached), (0, 0));
}

#[test]
fn staging_does_not_grow_with_the_tensor() {
    let device = open(Default::default());
    let x = Tensor::from_pieces(&device, DType::U8, &[256 * MIB], |_, _| Ok::<_, Error>(())).unwrap();
    x.read_pieces(|_, _| Ok::<_, Error>(())).unwrap();
    assert!(device.memory().peak <= (256 + 96) * MIB, "{:?}", device.memory());
}

#[test]
fn a_tensor_too_big_for_the_device_leaves_it_usable() {
    for device in [open(Default::default()), Device::cpu()] {
        let earlier = ramp(&device, &[3]);
        drop(mebibytes(&device, 1));
        let error = Tensor::zeros(&device, DType::F64, &[1 << 40]).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { requested, .. } if requested == 8 << 40), "{error}");
        assert_eq!(device.memory().cached, 0);
        drop(mebibytes(&device, 1));
        let too_big_to_read = earlier.broadcast(&[1 << 38, 3]).unwrap().to_bytes();
        assert!(matches!(too_big_to_read, Err(Error::OutOfMemory { .. })));
        assert_eq!(device.memory().cached, 0, "the cache goes before a read finds no room on the host");
        assert_eq!(earlier.to_vec::<u32>().unwrap(), [0, 1, 2]);
        assert_eq!(ramp(&device, &[2]).to_vec::<u32>().unwrap(), [0, 1]);
        assert_eq!(device.wait(), Ok(()));
    }
}

#[test]
fn no_result_shows_what_its_buffers_held_before() {
    // Each leaves some of its output or its scratch without a source.
    let results = |device: &Device| -> longstride::Result<Vec<Vec<u8>>> {
        let x = ramp(device, &[9, 9]).cast(DType::F32)?;
        let (few, gapped) = (ramp(device, &[3]), Window::new([2, 2]).stride([4, 4]));
        let (pooled, indices) = x.max_pool_with_indices(&gapped, Indices::I32)?;
        let sums = Tensor::zeros(device, DType::U32, &[40])?;
        sums.index_add(0, &few, &few, 1)?;
        let results = [
            pooled.max_pool_backward(&x.spec(), &gapped, Indices::I32, &indices)?,
            pooled.avg_pool_backward(&x.spec(), &gapped, Divisor::TapsInInput)?,
            pooled.max_unpool(&indices, &[9, 9])?,
            x.index_select(IndexDim::from(0).ignore(1), &few)?,
            x.slice(0, ..0, 1)?.sum(0)?,
            few.cast(DType::U8)?,
            sums,
        ];
        results.iter().map(Tensor::to_bytes).collect()
    };
    let device = open(Default::default());
    // A read takes a buffer of its own, as small as any.
    let smallest = ramp(&device, &[1]).to_bytes().map(|_| device.memory().cached / 3).unwrap();
    let stale = |len| Tensor::from_slice(&device, &[len], &vec![0xab_u8; len as usize]).unwrap();
    drop(Vec::from_iter((1..=8).flat_map(|size| [256 * size; 24]).map(stale)));
    device.wait().unwrap();
    let before = device.memory();
    assert_eq!(results(&device), results(&Device::cpu()));
    assert!(device.memory().peak < before.peak + 16 * smallest, "the stale buffers were not used");
}
