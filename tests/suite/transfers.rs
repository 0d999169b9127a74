//! Uploads and downloads.

use futures::FutureExt;
use longstride::{DType, Error, Tensor};

use crate::support::{CPU, DEFAULT, TINY_CHUNKS, addresses, devices, noise, open, ramp};

/// More than four pieces, so that staging buffers are used again, and not a whole number of words.
const LONG: u64 = (70 << 20) + 3;

#[test]
fn every_type_and_length_comes_back_unchanged() {
    for device in devices() {
        for (dtype, len) in DType::ALL.into_iter().flat_map(|dtype| [0, 1, 3, 257].map(|len| (dtype, len))) {
            let bytes = noise(len * dtype.size());
            assert_eq!(Tensor::from_bytes(device, dtype, &[len], &bytes).unwrap().to_bytes().unwrap(), bytes);
        }
    }
}

#[test]
fn a_slice_may_start_and_end_inside_a_word() {
    let bytes = noise(1000);
    let x = Tensor::from_slice(&TINY_CHUNKS, &[1000], &bytes).unwrap();
    for (start, end) in [(1, 2), (255, 257), (3, 1000), (256, 512), (999, 1000)] {
        assert_eq!(x.slice(0, start as u64..end as u64, 1).unwrap().to_bytes().unwrap(), bytes[start..end]);
    }
}

#[test]
fn a_read_fills_memory_of_exactly_its_size() {
    let (x, mut bytes) = (ramp(&DEFAULT, &[2]).flip(&[0]).unwrap(), [9; 9]);
    assert_eq!(x.read_into(&mut bytes).unwrap_err().to_string(), "invalid bytes: there are 9, but shape [2] needs 8");
    assert_eq!((x.read_into(&mut bytes[1..]), bytes), (Ok(()), [9, 1, 0, 0, 0, 0, 0, 0, 0]));
}

#[test]
fn any_byte_but_zero_reads_as_true() {
    let x = Tensor::from_bytes(&DEFAULT, DType::Bool, &[3], &[0, 1, 200]).unwrap();
    assert_eq!(x.to_vec::<bool>().unwrap(), [false, true, true]);
}

#[test]
fn zeros_hide_what_a_reused_buffer_held() {
    let device = open(Default::default());
    drop(Tensor::from_slice(&device, &[777], &[255u8; 777]).unwrap());
    device.wait().unwrap();
    let cached = device.memory().cached;
    let zeros = Tensor::zeros(&device, DType::U8, &[777]).unwrap();
    assert!(device.memory().cached < cached, "the buffer was not reused");
    assert_eq!(zeros.to_bytes().unwrap(), [0; 777]);
}

#[test]
fn an_upload_does_not_overtake_work_on_the_buffer_that_it_reuses() {
    let device = open(Default::default());
    let copy = ramp(&device, &[100]).cast(DType::U32).unwrap();
    let reuser = Tensor::from_slice(&device, &[100], &[7u32; 100]).unwrap();
    assert_eq!(copy.to_vec::<u32>().unwrap(), Vec::from_iter(0..100));
    assert_eq!(reuser.to_vec::<u32>().unwrap(), [7; 100]);
}

#[test]
fn long_tensors_stream_in_order() {
    let bytes = noise(LONG);
    for device in [&DEFAULT, &CPU] {
        let x = Tensor::from_pieces(device, DType::U8, &[LONG], |first, piece| {
            piece.copy_from_slice(&bytes[first as usize..][..piece.len()]);
            Ok::<_, Error>(())
        });
        let mut seen = vec![bytes[0]];
        let append = |first, piece: &[u8]| {
            assert_eq!(first + 1, seen.len() as u64);
            seen.extend(piece);
            Ok::<_, Error>(())
        };
        x.unwrap().slice(0, 1.., 1).unwrap().read_pieces(append).unwrap();
        assert!(seen == bytes);
    }
}

#[test]
fn a_strided_view_is_read_without_a_full_copy() {
    for device in [open(Default::default()), longstride::Device::cpu()] {
        let view = ramp(&device, &[3, 1, 1000]).flip(&[2]).unwrap().broadcast(&[3, 11_000, 1000]).unwrap();
        assert!(view.to_vec::<u32>().unwrap() == addresses(&view));
        assert!(device.memory().peak < view.len() * 4, "{:?}", device.memory());
    }
}

#[test]
fn an_error_from_the_closure_ends_a_transfer() {
    let stop = || Err(Error::Driver("stop".into()));
    assert_eq!(Tensor::from_pieces(&DEFAULT, DType::U8, &[LONG], |_, _| stop()).map(drop), stop());
    let x = Tensor::zeros(&DEFAULT, DType::U8, &[LONG]).unwrap();
    assert_eq!(x.read_pieces(|_, _| stop()), stop());
    assert!(x.to_bytes().unwrap() == vec![0; LONG as usize]);
}

#[test]
fn reads_can_be_awaited_on_another_thread_or_dropped() {
    let x = ramp(&DEFAULT, &[100_000]);
    for _ in 0..20 {
        x.to_vec_async::<u32>().now_or_never();
    }
    let read = async move { x.to_vec_async::<u32>().await };
    let values = std::thread::spawn(|| pollster::block_on(read)).join().unwrap();
    assert!(values.unwrap() == Vec::from_iter(0..100_000));
    assert_eq!(pollster::block_on(DEFAULT.wait_async()), Ok(()));
}
