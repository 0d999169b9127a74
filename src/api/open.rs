//! Choosing and opening a device.

use super::engine::Engine;
use super::{Backend, Device, DeviceKind, DeviceOptions};
use crate::backend::wgpu::{Wgpu, request_device, start};
use crate::{Error, Result};

type Handles = (wgpu::Device, wgpu::Queue);

/// One thing to try in the search for a device.
enum Step<Request> {
    /// Nothing is asked of the adapter until `request` is awaited.
    Adapter {
        name: String,
        kind: DeviceKind,
        request: Request,
    },
    Cuda,
}

impl Device {
    /// Takes the first that works of: a real GPU through wgpu, one through CUDA, a software adapter, and the CPU.
    /// [`info`](Self::info) says which, and why.
    #[cfg(not(target_family = "wasm"))]
    pub fn best() -> Result<Self> {
        Self::open(&DeviceOptions::default())
    }

    /// Opens a device, or fails with [`Error::BackendUnavailable`] if the back end that `options` name is not there.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(options: &DeviceOptions) -> Result<Self> {
        pollster::block_on(Self::open_async(options))
    }

    /// The asynchronous form of [`open`](Self::open).
    pub async fn open_async(options: &DeviceOptions) -> Result<Self> {
        options.validate()?;
        let apis = match options.backend {
            Some(Backend::Cpu) => return Ok(Self::cpu()),
            Some(Backend::Cuda) => return Self::open_cuda(options, "it was asked for"),
            Some(Backend::Vulkan) => wgpu::Backends::VULKAN,
            Some(Backend::Metal) => wgpu::Backends::METAL,
            Some(Backend::Dx12) => wgpu::Backends::DX12,
            Some(Backend::Wgpu) | None => wgpu::Backends::PRIMARY.with_env(),
        };
        let (candidates, failures) = match Wgpu::candidates(apis).await {
            Ok(candidates) => (candidates, Vec::new()),
            Err(reason) => (Vec::new(), vec![reason]),
        };
        let mut steps = Vec::new();
        for candidate in candidates {
            let name = match candidate.compiler {
                Some(compiler) => format!("{} with {compiler}", name(&candidate.info)),
                None => name(&candidate.info),
            };
            let kind = kind(&candidate.info);
            steps.push(Step::Adapter { name, kind, request: request_device(candidate, options.portable) });
        }
        if options.backend.is_none() {
            let gpus = steps.partition_point(|step| matches!(step, Step::Adapter { kind: DeviceKind::Gpu, .. }));
            steps.insert(gpus, Step::Cuda);
        }
        Self::open_first(steps, failures, options).await.or_else(|reason| match options.backend {
            Some(backend) => Err(Error::BackendUnavailable { backend: backend.name(), reason }),
            None => Ok(Self::on_cpu(reason)),
        })
    }

    /// The device of the first of `steps` that works. Its reason, or the error, tells of all `failures` before it.
    async fn open_first(
        steps: Vec<Step<impl Future<Output = Result<Handles, String>>>>,
        mut failures: Vec<String>,
        options: &DeviceOptions,
    ) -> Result<Self, String> {
        for step in steps {
            let reason = |reason: &str| match failures.is_empty() {
                true => reason.into(),
                false => format!("{reason} ({})", failures.join("; ")),
            };
            let opened = match step {
                Step::Cuda => Self::open_cuda(options, &reason("CUDA, since wgpu found no usable GPU"))
                    .map_err(|it| it.to_string()),
                Step::Adapter { name, kind, request } => {
                    let reason = reason(match kind {
                        DeviceKind::Gpu => "the preferred GPU",
                        _ => "a software adapter, since no usable GPU was found",
                    });
                    let started = request.await.and_then(|(device, queue)| {
                        start(device, queue, options.settings(), false).map_err(|error| error.to_string())
                    });
                    match started {
                        Ok(gpu) => Ok(Self::new(Engine::Wgpu(gpu), name, kind, reason)),
                        Err(error) => Err(format!("{name}: {error}")),
                    }
                }
            };
            match opened {
                Ok(device) => return Ok(device),
                Err(failure) => failures.push(failure),
            }
        }
        Err(failures.join("; "))
    }

    /// The CPU device, which runs the reference that the shaders are tested against.
    pub fn cpu() -> Self {
        Self::on_cpu("it was asked for".into())
    }

    fn on_cpu(reason: String) -> Self {
        let name = format!("CPU ({} threads)", rayon::current_num_threads());
        Self::new(Engine::Cpu(Default::default()), name, DeviceKind::Cpu, reason)
    }

    /// Adopts an engine's device. Its name has no DX12 compiler, since a device does not tell which one it has.
    pub(super) fn on_wgpu(device: wgpu::Device, queue: wgpu::Queue, options: &DeviceOptions) -> Result<Self> {
        let adapter = device.adapter_info();
        let engine = Engine::Wgpu(start(device, queue, options.settings(), true)?);
        Ok(Self::new(engine, name(&adapter), kind(&adapter), "it was adopted".into()))
    }

    #[cfg(not(all(feature = "cuda", any(target_os = "linux", windows))))]
    fn open_cuda(_: &DeviceOptions, _: &str) -> Result<Self> {
        let reason = "it needs Linux or Windows, and this crate's feature `cuda`".into();
        Err(Error::BackendUnavailable { backend: Backend::Cuda.name(), reason })
    }
}

fn name(adapter: &wgpu::AdapterInfo) -> String {
    format!("{} on {:?}", adapter.name, adapter.backend)
}

fn kind(adapter: &wgpu::AdapterInfo) -> DeviceKind {
    if adapter.device_type == wgpu::DeviceType::Cpu { DeviceKind::Software } else { DeviceKind::Gpu }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A real device that has no more than `limits`.
    async fn limited(limits: wgpu::Limits) -> Result<Handles, String> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let adapter = instance.request_adapter(&Default::default()).await.unwrap();
        let descriptor = wgpu::DeviceDescriptor { required_limits: limits, ..Default::default() };
        Ok(adapter.request_device(&descriptor).await.unwrap())
    }

    #[test]
    fn a_gpu_below_webgpus_limits_is_passed_over() {
        let step =
            |name: &str, limits| Step::Adapter { name: name.into(), kind: DeviceKind::Gpu, request: limited(limits) };
        let weak = || step("weak", wgpu::Limits { max_compute_invocations_per_workgroup: 128, ..Default::default() });
        let open = |steps| pollster::block_on(Device::open_first(steps, Vec::new(), &DeviceOptions::default()));
        let lack = "weak: this device has no workgroups of 256 invocations";

        let info = open(vec![weak(), step("able", Default::default())]).unwrap().info().to_string();
        assert!(info.starts_with(&format!("able: the preferred GPU ({lack}")), "{info}");
        assert!(open(vec![weak()]).unwrap_err().starts_with(lack));
    }

    #[test]
    fn only_a_dx12_device_that_we_opened_names_its_compiler() {
        let options = DeviceOptions { backend: Some(Backend::Wgpu), ..Default::default() };
        let opening = Device::open_async(&options);
        // An executor may move the future to another thread.
        let opened = std::thread::scope(|scope| scope.spawn(|| pollster::block_on(opening)).join()).unwrap().unwrap();
        let (device, queue) = opened.as_wgpu().unwrap();
        let adapter = device.adapter_info();
        let endings: &[_] = match (adapter.backend, device.features().contains(wgpu::Features::SHADER_INT64)) {
            (wgpu::Backend::Dx12, true) => &[" with DXC"],
            (wgpu::Backend::Dx12, false) => &[" with DXC", " with FXC"],
            _ => &[""],
        };
        assert!(endings.iter().any(|ending| opened.info().name == name(&adapter) + ending), "{}", opened.info());
        assert_eq!(Device::from_wgpu(device, queue, &options).unwrap().info().name, name(&adapter));
    }
}
