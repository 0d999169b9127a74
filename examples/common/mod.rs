//! What the examples that read and write files share.

mod output;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memmap2::Mmap;
use safetensors::tensor::{SafeTensors, TensorView};

pub use output::Output;

pub fn map(path: &Path) -> Result<Mmap> {
    let file = File::open(path)?;
    #[allow(unsafe_code, reason = "nothing can stop another program from changing a mapped file")]
    Ok(unsafe { Mmap::map(&file) }?)
}

/// The tensor called `name` in a safetensors file, or else its only one.
pub fn find_tensor<'a>(file: &'a [u8], name: Option<&str>) -> Result<TensorView<'a>> {
    let tensors = SafeTensors::deserialize(file).context("it is not a complete safetensors file")?;
    let mut names = tensors.names();
    names.sort();
    let name = match (name, &names[..]) {
        (Some(name), _) | (None, &[name]) => name,
        (None, []) => bail!("it has no tensors"),
        (None, _) => bail!("it has the tensors {names:?}; choose one with --tensor"),
    };
    tensors.tensor(name).ok().with_context(|| format!("it has no tensor {name:?}, only {names:?}"))
}

pub fn progress_bar(stage: &'static str, bytes: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {bytes}/{total_bytes}")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_message(stage).with_finish(ProgressFinish::AndClear))
}
