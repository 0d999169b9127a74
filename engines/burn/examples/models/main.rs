//! Three real models, each run by burn alone and with longstride, in one process and on one adapter.

mod check;
mod covered;
mod gpt2;
mod layers;
mod resnet;
mod timing;
mod vae;

use std::path::PathBuf;

use anyhow::Result;
use burn::tensor::Device;
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Compare ResNet-18 and distilgpt2 with plain burn and with PyTorch
    Check {
        /// The folder that reference.py has filled
        folder: PathBuf,
    },
    /// Time whole steps and the layers that longstride covers, with random weights
    Time(timing::Options),
    /// Time single layers, and what a call costs the host
    Layers(layers::Options),
}

/// Plain burn, and burn with longstride. The models' modules are burn's own on the first.
pub type Arms = [Device; 2];

fn main() -> Result<()> {
    let command = Command::parse();
    let (ours, setup) = Device::wgpu_options().init_with_setup()?;
    longstride_burn::attach(&ours, &setup)?;
    eprintln!("on {}", setup.adapter.get_info().name);
    let arms = [Device::wgpu_options().setup(setup).init()?, ours];
    match command {
        Command::Check { folder } => check::run(&arms, &folder)?,
        Command::Time(options) => timing::run(&arms, &options)?,
        Command::Layers(options) => layers::run(&arms, &options)?,
    }
    Ok(longstride_burn::sync(&arms[1])?)
}
