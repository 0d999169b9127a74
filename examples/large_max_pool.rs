//! Max-pools a channels-last f16 tensor of 2.2 billion elements, whose offsets do not fit an `i32`, and checks every
//! element of the result. It can pool a tensor from a safetensors file instead.

mod common;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytemuck::pod_read_unaligned as read;
use clap::Parser;
use half::{bf16, f16};
use longstride::{Backend, DType, Device, DeviceKind, DeviceOptions, Error, Tensor, Window};
use rayon::prelude::*;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};

use common::{Output, find_tensor, progress_bar};

const FULL_BATCH: u64 = 70;
const BATCH_WITHOUT_GPU: u64 = 2;

/// Height, width and channels.
const IMAGE: [u64; 3] = [512, 960, 64];

const KERNEL: u64 = 3;
const STRIDE: u64 = 2;
const PADDING: u64 = 1;

const RESULT_NAME: &str = "output";

const TIMED_FOR: Duration = Duration::from_millis(200);

/// Reads one element from its bytes.
type Decode = fn(&[u8]) -> f64;

const TYPES: [(Dtype, DType, Decode); 7] = [
    (Dtype::F16, DType::F16, |bytes| read::<f16>(bytes).into()),
    (Dtype::BF16, DType::BF16, |bytes| read::<bf16>(bytes).into()),
    (Dtype::F32, DType::F32, |bytes| read::<f32>(bytes).into()),
    (Dtype::F64, DType::F64, read::<f64>),
    (Dtype::U8, DType::U8, |bytes| read::<u8>(bytes).into()),
    (Dtype::I8, DType::I8, |bytes| read::<i8>(bytes).into()),
    (Dtype::I32, DType::I32, |bytes| read::<i32>(bytes).into()),
];

/// Max-pools a large tensor (kernel 3, stride 2, padding 1), times it, and checks the result.
#[derive(Parser)]
struct Arguments {
    /// Images of 64x512x960 to generate [default: 70 on a GPU that has room, 2 without a GPU]
    #[arg(long, conflicts_with = "input", value_parser = clap::value_parser!(u64).range(1..))]
    batch: Option<u64>,
    /// Pool an [N, C, H, W] tensor from this safetensors file instead
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The tensor's name, if the file has several
    #[arg(long, value_name = "NAME", requires = "input")]
    tensor: Option<String>,
    /// The file's tensor is [N, H, W, C]
    #[arg(long, requires = "input")]
    channels_last: bool,
    /// Write the result to this safetensors file as "output", with its dimensions in the input's order. Only an
    /// earlier result is replaced
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// wgpu, vulkan, metal, dx12 or cpu [default: the best there is]
    #[arg(long)]
    backend: Option<Backend>,
}

/// What to pool, as the host knows it.
struct Source<'a> {
    element: (Dtype, DType, Decode),
    /// As stored.
    shape: Vec<u64>,
    channels_last: bool,
    /// `None` for generated values.
    bytes: Option<&'a [u8]>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let input = arguments.input.as_deref();
    let file = input.map(|path| std::fs::read(path).with_context(|| cannot("use", path))).transpose()?;
    let checked =
        |path| Output::check(path, |old| replaceable(old, file.as_deref())).with_context(|| cannot("write", path));
    let output = arguments.output.as_deref().map(checked).transpose()?;
    let output = arguments.output.as_deref().zip(output.as_ref());
    let device = Device::open(&DeviceOptions { backend: arguments.backend, ..Default::default() })?;
    println!("device   {}", device.info());

    if let Some((path, file)) = input.zip(file.as_deref()) {
        return run(&device, &Source::in_file(file, &arguments).with_context(|| cannot("use", path))?, output);
    }
    let mut batch = arguments.batch.unwrap_or(FULL_BATCH);
    if arguments.batch.is_none() && device.info().kind != DeviceKind::Gpu {
        batch = BATCH_WITHOUT_GPU;
        println!("batch    {batch}, since there is no GPU; --batch {FULL_BATCH} runs the full job");
    }
    loop {
        let result = run(&device, &Source::generated(batch), output);
        let too_big =
            result.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(Error::OutOfMemory { .. })));
        if !too_big || arguments.batch.is_some() || batch == 1 {
            return result;
        }
        batch /= 2;
        println!("batch    {batch}, since there is no memory for more");
        device.trim_cache();
        device.reset_peak();
    }
}

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}

/// Accepts the `old` contents of the output if they are an earlier result. Comparing contents sees through every link.
fn replaceable(old: &[u8], input: Option<&[u8]>) -> Result<()> {
    ensure!(input != Some(old), "it is the input or a copy of it; choose another --output");
    let is_result = SafeTensors::deserialize(old).is_ok_and(|tensors| tensors.names() == [RESULT_NAME]);
    ensure!(is_result, "it holds something other than an earlier result; remove it, or choose another --output");
    Ok(())
}

fn run(device: &Device, source: &Source, output: Option<(&Path, &Output)>) -> Result<()> {
    let (to_nchw, to_stored) =
        if source.channels_last { ([0, 3, 1, 2], [0, 2, 3, 1]) } else { ([0, 1, 2, 3], [0, 1, 2, 3]) };
    let x = source.upload(device)?.permute(&to_nchw)?;
    let window = Window::new([KERNEL; 2]).stride([STRIDE; 2]).padding([PADDING; 2]);

    // The first call compiles the kernels and allocates the output.
    _ = x.max_pool(&window)?;
    device.wait()?;
    let (start, mut calls) = (Instant::now(), 0);
    let y = loop {
        let y = x.max_pool(&window)?;
        calls += 1;
        // A GPU runs calls back to back, and waiting for each would time the wait too.
        if calls % 16 == 0 || device.info().kind != DeviceKind::Gpu {
            device.wait()?;
            if start.elapsed() >= TIMED_FOR {
                break y;
            }
        }
    };
    let seconds = start.elapsed().as_secs_f64() / f64::from(calls);

    let stored = y.permute(&to_stored)?;
    let result = stored.to_bytes()?;
    let bytes = (x.len() + y.len()) * x.dtype().size();
    let order = if source.channels_last { "channels-last" } else { "channels-first" };
    println!("input    {} {:?}, {order}, {} elements", x.dtype(), x.shape(), x.len());
    println!("output   {} {:?}", y.dtype(), y.shape());
    println!("chunks   {} in, {} out", x.chunk_count(), y.chunk_count());
    println!("time     {:.3} ms per call, {:.1} GB/s", seconds * 1e3, bytes as f64 / seconds / 1e9);
    println!("memory   {} MiB beyond input and output, at the peak", (device.memory().peak - bytes) >> 20);

    source.check(stored.shape(), &result)?;
    println!("check    all {} elements are right", y.len());
    if let Some((path, output)) = output {
        let view =
            TensorView::new(source.element.0, stored.shape().iter().map(|&len| len as usize).collect(), &result)?;
        let written = output.write(|file| Ok(safetensors::serialize_to_file([(RESULT_NAME, view)], None, file)?));
        written.with_context(|| cannot("write", path))?;
        println!("wrote    {}", path.display());
    }
    Ok(())
}

impl<'a> Source<'a> {
    fn generated(batch: u64) -> Self {
        Self { element: TYPES[0], shape: [&[batch], &IMAGE[..]].concat(), channels_last: true, bytes: None }
    }

    fn in_file(file: &'a [u8], arguments: &Arguments) -> Result<Self> {
        let tensor = find_tensor(file, arguments.tensor.as_deref())?;
        let Some(&element) = TYPES.iter().find(|element| element.0 == tensor.dtype()) else {
            bail!("the tensor has type {}, but must have one of {:?}", tensor.dtype(), TYPES.map(|element| element.0));
        };
        let shape: Vec<u64> = tensor.shape().iter().map(|&len| len as u64).collect();
        ensure!(shape.len() == 4, "the tensor has shape {shape:?}, but must have four dimensions");
        Ok(Self { element, shape, channels_last: arguments.channels_last, bytes: Some(tensor.data()) })
    }

    fn upload(&self, device: &Device) -> Result<Tensor> {
        let dtype = self.element.1;
        let bar =
            progress_bar("upload", self.shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len)))?;
        Tensor::from_pieces(device, dtype, &self.shape, |first, piece| {
            match self.bytes {
                Some(bytes) => piece.copy_from_slice(&bytes[(first * dtype.size()) as usize..][..piece.len()]),
                None => {
                    let values = bytemuck::cast_slice_mut(piece).par_iter_mut().enumerate();
                    values.for_each(|(at, value)| *value = generate(first + at as u64));
                }
            }
            bar.inc(piece.len() as u64);
            Ok(())
        })
    }

    fn value(&self, position: u64) -> f64 {
        let (_, dtype, decode) = self.element;
        match self.bytes {
            Some(bytes) => decode(&bytes[(position * dtype.size()) as usize..][..dtype.size() as usize]),
            None => generate(position).into(),
        }
    }

    /// Compares `result` with maxima that are taken here, without the library.
    fn check(&self, shape: &[u64], result: &[u8]) -> Result<()> {
        // Either order is [outer, H, W, inner], with the channels in one of the two ends.
        let (h, inner) = if self.channels_last { (1, shape[3]) } else { (2, 1) };
        let (height, width) = (self.shape[h], self.shape[h + 1]);
        let taps = |output: u64, len: u64| {
            (output * STRIDE).saturating_sub(PADDING)..len.min(output * STRIDE + KERNEL - PADDING)
        };
        let (_, dtype, decode) = self.element;
        let bar = progress_bar("check", result.len() as u64)?;
        let rows = result.par_chunks((shape[h + 1] * inner * dtype.size()).max(1) as usize);
        rows.enumerate().try_for_each(|(row, bytes)| {
            let (outer, y) = (row as u64 / shape[h], row as u64 % shape[h]);
            for (at, actual) in (0..).zip(bytes.chunks(dtype.size() as usize).map(decode)) {
                let row_of_taps = |y| taps(at / inner, width).map(move |x| (outer * height + y) * width + x);
                let window = taps(y, height).flat_map(row_of_taps).map(|pixel| self.value(pixel * inner + at % inner));
                let expected = window.fold(f64::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a });
                let right = actual == expected || actual.is_nan() && expected.is_nan();
                ensure!(right, "element {at} of output row {row} is {actual}, but must be {expected}");
            }
            bar.inc(bytes.len() as u64);
            Ok(())
        })
    }
}

/// A finite value that depends on all bits of `position`, so that a wrapped offset reads another.
fn generate(position: u64) -> f16 {
    let mixed = position.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 48;
    f16::from_bits(bits as u16 & 0xbfff | 0x2000)
}
