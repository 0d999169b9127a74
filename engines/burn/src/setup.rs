//! Attaching longstride to a device of burn, and asking what it has done there.

use std::collections::BTreeMap;
use std::sync::Arc;

use burn::backend::fusion::get_client;
use burn::tensor::Device;
use burn_cubecl::CubeBackend;
use burn_cubecl::cubecl::wgpu::WgpuSetup;
use longstride::export::Exporter;

use crate::dispatch::cube_device;
use crate::stream::{Engine, Language};
use crate::{Error, Result, fusion};

/// Opens burn's default wgpu device, with longstride attached. Call it once, before burn makes any tensor.
///
/// # Errors
/// Those of [`attach`], and [`Error::Burn`] if there is no adapter or burn has opened the device already.
pub fn wgpu() -> Result<Device> {
    let (device, setup) = Device::wgpu_options().init_with_setup().map_err(Error::of_burn)?;
    attach(&device, &setup).map(|()| device)
}

/// Attaches longstride to a wgpu device that was opened with options of your own. `setup` must be the device's.
///
/// The first device must be attached before burn makes any tensor, on any device.
///
/// ```
/// let (device, setup) = burn::tensor::Device::wgpu_options().tasks_max(64).init_with_setup()?;
/// longstride_burn::attach(&device, &setup)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::NoSource`] if burn was built to compile to SPIR-V or MSL, and [`Error::TooLate`].
pub fn attach(device: &Device, setup: &WgpuSetup) -> Result<()> {
    start(device, Language::WGSL, Exporter::wgsl(&setup.device, &Default::default())?)
}

/// Opens burn's CUDA device of this `index`, with longstride attached. Call it before burn makes any tensor.
///
/// # Errors
/// [`Error::TooLate`], and [`Error::Burn`] if a first kernel does not run.
#[cfg(feature = "cuda")]
pub fn cuda(index: usize) -> Result<Device> {
    let device = Device::cuda(index);
    start(&device, Language::CUDA, Exporter::cuda(&Default::default())?).map(|()| device)
}

fn start(device: &Device, language: Language, exporter: Exporter) -> Result<()> {
    let Some(cube) = cube_device(device) else { return Err(Error::NoSource { runtime: format!("{device:?}") }) };
    let engine = Engine::new(cube, language, exporter)?;
    fusion::register()?;
    engine.attach();
    Ok(())
}

/// Waits as `device.sync()` does, and fails with the first bad index that longstride has met since the last call.
///
/// The outputs of the operation that met it hold anything, so call this before you rely on them: for instance once in
/// each step, beside reading the loss.
///
/// # Errors
/// [`Error::Longstride`] for a bad index, those of `device.sync()`, and [`Error::NotAttached`].
pub fn sync(device: &Device) -> Result<()> {
    let engine = attached(device)?;
    // On burn's own thread, no other call can come between a launch and the reading of its status.
    let client = get_client::<CubeBackend>(engine.device());
    client.try_sync(move || engine.take_error()).map_err(|error| Error::Burn(format!("{error:?}")))??;
    device.sync().map_err(Error::of_burn)
}

/// How often longstride has run each operation on `device`, by burn's name for it. burn runs lazily, so [`sync`] first.
///
/// # Errors
/// [`Error::NotAttached`].
pub fn calls(device: &Device) -> Result<BTreeMap<&'static str, u64>> {
    Ok(attached(device)?.calls())
}

fn attached(device: &Device) -> Result<Arc<Engine>> {
    cube_device(device).and_then(|it| Engine::of(&it)).ok_or_else(|| Error::NotAttached(format!("{device:?}")))
}
