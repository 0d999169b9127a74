//! Builds a multi-resolution pyramid from a memory-mapped `.npy` or safetensors volume. For each level it prints
//! statistics and writes the middle slice as a PNG.

mod common;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use longstride::{DType, Device, Divisor, Tensor, Window};
use memmap2::Mmap;
use npyz::{Endianness, NpyHeader, Order, TypeChar};

use common::{find_tensor, progress_bar};

/// About this much of the file is converted at a time.
const SLAB_BYTES: usize = 64 << 20;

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
    /// Where to write level-0.png, level-1.png and so on
    #[arg(long, value_name = "FOLDER", default_value = "pyramid")]
    output: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { input, tensor, levels, output } = Arguments::parse();
    let device = Device::best()?;
    println!("device   {}", device.info());
    let mut level =
        load(&device, &input, tensor.as_deref()).with_context(|| format!("cannot use {}", input.display()))?;

    // At an odd end, a window averages the voxels that there are.
    let halve = Window::new([2; 3]).same_upper();
    for number in 0..levels {
        if number > 0 {
            level = level.avg_pool(&halve, Divisor::TapsInInput)?;
        }
        let ((low, high), (variance, mean)) = (level.aminmax(..)?, level.var_mean(.., 0.0)?);
        let value = |tensor: Tensor| tensor.to_vec::<f32>().map(|values| values[0]);
        let (low, high, mean, deviation) = (value(low)?, value(high)?, value(mean)?, value(variance)?.sqrt());
        println!(
            "level {number}  {}: {low:.3e} to {high:.3e}, mean {mean:.3e}, deviation {deviation:.3e}",
            level.spec()
        );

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

/// The file's volume as row-major `f32`, whatever its type and order.
fn load(device: &Device, path: &Path, name: Option<&str>) -> Result<Tensor> {
    let file = File::open(path)?;
    #[allow(unsafe_code, reason = "nothing can stop another program from changing a mapped file")]
    let file = unsafe { Mmap::map(&file) }?;
    let volume = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => Volume::in_npy(&file)?,
        Some("safetensors") => Volume::in_safetensors(&file, name)?,
        _ => bail!("its name must end in .npy or .safetensors"),
    };
    volume.upload(device)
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

    fn upload(&self, device: &Device) -> Result<Tensor> {
        let Self { dtype, shape, order, bytes } = self;
        ensure!(shape.len() == 3 && !shape.contains(&0), "its shape is {shape:?}, but must be three lengths above 0");
        let needed = shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len));
        let bytes = bytes.get(..needed as usize).with_context(|| {
            format!("it is cut short: {dtype}{shape:?} needs {needed} bytes, but there are {}", bytes.len())
        })?;

        let volume = Tensor::zeros(device, DType::F32, shape)?;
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
    let middle = level.shape()[0] / 2;
    let values: Vec<f32> = level.slice(0, middle..=middle, 1)?.to_vec()?;
    let finite = || values.iter().filter(|value| value.is_finite()).map(|&value| f64::from(value));
    let (low, high) = (finite().fold(f64::MAX, f64::min), finite().fold(f64::MIN, f64::max));
    let grey = |&value: &f32| ((f64::from(value) - low) / (high - low) * 255.0).round() as u8;

    let encoder = png::Encoder::new(File::create(path)?, level.shape()[2].try_into()?, level.shape()[1].try_into()?);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&Vec::from_iter(values.iter().map(grey)))?;
    Ok(writer.finish()?)
}
