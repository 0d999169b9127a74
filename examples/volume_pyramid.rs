//! Builds a multi-resolution pyramid from a memory-mapped `.npy` or safetensors volume. For each level it prints
//! statistics and writes the middle slice as a PNG.

mod common;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use longstride::{DType, Device, Divisor, Error, Tensor, Window};
use npyz::{Endianness, NpyHeader, Order, TypeChar};

use common::{Output, find_tensor, map, progress_bar};

/// About this much of the file is converted at a time.
const SLAB_BYTES: usize = 64 << 20;

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// Halves a volume again and again by averaging, and describes each level.
#[derive(Parser)]
struct Arguments {
    /// A .npy or .safetensors file with a [depth, height, width] volume
    input: PathBuf,
    /// The tensor's name, if a safetensors file has several
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
    /// The most levels, counting the volume itself
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    levels: u32,
    /// Where to write level-0.png, level-1.png and so on. Only PNG images are replaced
    #[arg(long, value_name = "FOLDER", default_value = "pyramid")]
    output: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { input, tensor, levels, output } = Arguments::parse();
    let mut level = load(&input, tensor.as_deref()).with_context(|| format!("cannot use {}", input.display()))?;
    println!("device   {}", level.device().info());
    let digits = if level.dtype() == DType::F64 { 12 } else { 3 };

    // At an odd end, a window averages the voxels that there are.
    let halve = Window::new([2; 3]).same_upper();
    for number in 0..levels {
        if number > 0 {
            level = level.avg_pool(&halve, Divisor::TapsInInput)?;
        }
        let value = |tensor: Tensor| as_f64(&tensor).map(|values| values[0]);
        let (low, high) = level.aminmax(..)?;
        let (low, high, mean, deviation) =
            (value(low)?, value(high)?, value(level.mean(..)?)?, value(level.std(.., 0.0)?)?);
        let range = format!("{low:.digits$e} to {high:.digits$e}");
        println!("level {number}  {}: {range}, mean {mean:.digits$e}, deviation {deviation:.3e}", level.spec());

        let path = output.join(format!("level-{number}.png"));
        let written = fs::create_dir_all(&output).map_err(Into::into).and_then(|()| write_middle_slice(&level, &path));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        println!("wrote    {}", path.display());
        if level.len() == 1 {
            break;
        }
    }
    Ok(())
}

/// The file's volume as row-major floats, whatever its type and order.
fn load(path: &Path, name: Option<&str>) -> Result<Tensor> {
    let file = map(path)?;
    let volume = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => Volume::in_npy(&file)?,
        Some("safetensors") => Volume::in_safetensors(&file, name)?,
        _ => bail!("its name must end in .npy or .safetensors"),
    };
    volume.upload()
}

/// The best device that can average elements of `dtype`. Many GPUs have no `f64` arithmetic.
fn device_for(dtype: DType) -> Result<Device> {
    let best = Device::best()?;
    match Tensor::zeros(&best, dtype, &[1])?.mean(..) {
        Err(Error::MissingFeature { .. }) => Ok(Device::cpu()),
        result => Ok(result.map(|_| best)?),
    }
}

fn as_f64(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.cast(DType::F64)?.to_vec()?)
}

struct Volume<'a> {
    dtype: DType,
    shape: Vec<u64>,
    order: Order,
    bytes: &'a [u8],
}

impl<'a> Volume<'a> {
    fn in_npy(mut bytes: &'a [u8]) -> Result<Self> {
        let header = NpyHeader::from_reader(&mut bytes).context("it does not start with a complete .npy header")?;
        let npyz::DType::Plain(element) = header.dtype() else { bail!("it holds records, not numbers") };
        ensure!(element.endianness() != Endianness::Big, "its type {element} is big-endian, but must be little-endian");
        let name = match element.type_char() {
            TypeChar::Bool => "bool".into(),
            TypeChar::Int | TypeChar::Uint | TypeChar::Float => {
                format!("{}{}", element.type_char().to_str(), element.size_field() * 8)
            }
            _ => element.to_string(),
        };
        Ok(Self { dtype: real_type(&name)?, shape: header.shape().into(), order: header.order(), bytes })
    }

    fn in_safetensors(file: &'a [u8], name: Option<&str>) -> Result<Self> {
        let tensor = find_tensor(file, name)?;
        let dtype = real_type(&tensor.dtype().to_string().to_lowercase())?;
        let shape = tensor.shape().iter().map(|&len| len as u64).collect();
        Ok(Self { dtype, shape, order: Order::C, bytes: tensor.data() })
    }

    fn upload(&self) -> Result<Tensor> {
        let Self { dtype, shape, order, bytes } = self;
        ensure!(shape.len() == 3 && !shape.contains(&0), "its shape is {shape:?}, but must be three lengths above 0");
        let needed = shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len));
        let bytes = bytes.get(..needed as usize).with_context(|| {
            format!("it is cut short: {dtype}{shape:?} needs {needed} bytes, but there are {}", bytes.len())
        })?;

        // An `f32` holds every value of the narrower types, but only seven digits of these.
        let wide = matches!(dtype, DType::I32 | DType::U32 | DType::I64 | DType::F64);
        let float = if wide { DType::F64 } else { DType::F32 };
        let device = &device_for(float)?;
        let volume = Tensor::zeros(device, float, shape)?;
        let as_stored = if *order == Order::Fortran { volume.permute(&[2, 1, 0])? } else { volume.clone() };
        let plane_bytes = bytes.len() / as_stored.shape()[0] as usize;
        let planes = SLAB_BYTES.div_ceil(plane_bytes);
        let progress = progress_bar("upload", needed)?;
        for (slab, first) in bytes.chunks(planes * plane_bytes).zip((0..).step_by(planes)) {
            let destination = as_stored.slice(0, first..first + (slab.len() / plane_bytes) as u64, 1)?;
            destination.copy_from(&Tensor::from_bytes(device, *dtype, destination.shape(), slab)?)?;
            progress.inc(slab.len() as u64);
        }
        Ok(volume)
    }
}

fn real_type(name: &str) -> Result<DType> {
    let types = Vec::from_iter(DType::ALL.into_iter().filter(|dtype| !dtype.is_complex()));
    let names = Vec::from_iter(types.iter().map(|dtype| dtype.name())).join(", ");
    let found = types.into_iter().find(|dtype| dtype.name() == name);
    found.with_context(|| format!("its type is {name}, but must be one of {names}"))
}

/// Grey levels span the slice's finite values. NaN is black.
fn write_middle_slice(level: &Tensor, path: &Path) -> Result<()> {
    let output = Output::check(path, |old| {
        ensure!(old.starts_with(PNG_SIGNATURE), "it is not a PNG image; remove it, or choose another --output");
        Ok(())
    })?;
    let middle = level.shape()[0] / 2;
    // The distance between halves cannot overflow.
    let halves = Vec::from_iter(as_f64(&level.slice(0, middle..=middle, 1)?)?.into_iter().map(|value| value / 2.0));
    let finite = || halves.iter().copied().filter(|half| half.is_finite());
    let (low, high) = (finite().fold(f64::MAX, f64::min), finite().fold(f64::MIN, f64::max));
    let grey = |half: &f64| ((half - low) / (high - low) * 255.0).round() as u8;

    let (width, height) = (level.shape()[2].try_into()?, level.shape()[1].try_into()?);
    output.write(|file| {
        let mut writer = png::Encoder::new(File::create(file)?, width, height).write_header()?;
        writer.write_image_data(&Vec::from_iter(halves.iter().map(grey)))?;
        Ok(writer.finish()?)
    })
}
