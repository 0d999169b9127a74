//! Finding the adapters, and the order in which they are tried.

use wgpu::{AdapterInfo, Backends, DeviceType, PowerPreference};

use super::Wgpu;
use super::dx12::{self, Compiler};

/// An adapter that a device might be opened on.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub(super) adapter: wgpu::Adapter,
    pub info: AdapterInfo,
    /// Only DX12 has a choice of them.
    pub compiler: Option<Compiler>,
}

impl Wgpu {
    /// The adapters of `apis`, best first, or the reason that there is none.
    pub async fn candidates(apis: Backends) -> Result<Vec<Candidate>, String> {
        let apis = usable(apis, std::env::var("WGPU_BACKEND").ok())?;
        let power = PowerPreference::from_env().unwrap_or(PowerPreference::HighPerformance);
        let candidate =
            |compiler| move |adapter: wgpu::Adapter| Candidate { info: adapter.get_info(), adapter, compiler };
        let others = adapters(apis - Backends::DX12, power, Default::default()).await;
        let mut found = Vec::from_iter(others.into_iter().map(candidate(None)));
        let mut remedy = "install your GPU's driver, or a software one such as Debian's mesa-vulkan-drivers";
        if apis.contains(Backends::DX12) {
            match dx12::adapters(power).await {
                Ok((compiler, adapters)) => found.extend(adapters.into_iter().map(candidate(Some(compiler)))),
                Err(advice) => remedy = advice,
            }
        }
        if found.is_empty() {
            return Err(format!("no adapter was found; {remedy}"));
        }
        let described = Vec::from_iter(found.iter().map(|it| (&it.info, it.compiler)));
        Ok(order(&described, power).into_iter().map(|at| found[at].clone()).collect())
    }
}

/// Tests name only the APIs, and get the best adapter.
#[cfg(test)]
impl From<Backends> for Candidate {
    fn from(apis: Backends) -> Self {
        pollster::block_on(Wgpu::candidates(apis)).unwrap().remove(0)
    }
}

/// Those of `apis` that our kernels are written for and this system has. `variable` is the value of `WGPU_BACKEND`.
fn usable(apis: Backends, variable: Option<String>) -> Result<Backends, String> {
    let present = Backends::PRIMARY & wgpu::Instance::enabled_backend_features();
    if apis.intersects(present) {
        return Ok(apis & present);
    }
    let Some(value) = variable.filter(|value| Backends::from_comma_list(value) == apis) else {
        return Err("this system does not have that API; `Backend::Wgpu` takes one that it has".into());
    };
    let names = wgpu::Backend::ALL.into_iter().filter(|&api| present.contains(api.into())).map(wgpu::Backend::to_str);
    let names = Vec::from_iter(names).join(" or ");
    Err(format!("WGPU_BACKEND is `{value}`, but on this system longstride runs on {names}; change it or unset it"))
}

/// The adapters of `apis`. A browser shows only one, which it chooses by the `power_preference`.
pub(super) async fn adapters(
    apis: Backends,
    power_preference: PowerPreference,
    dx12_compiler: wgpu::Dx12Compiler,
) -> Vec<wgpu::Adapter> {
    let mut descriptor = wgpu::InstanceDescriptor {
        backends: apis,
        // By default a debug build would get validation layers and unoptimised shaders.
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle_from_env()
    };
    descriptor.backend_options.dx12.shader_compiler = dx12_compiler;
    let instance = wgpu::Instance::new(descriptor);
    if cfg!(target_family = "wasm") {
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        return Vec::from_iter(instance.request_adapter(&options).await);
    }
    instance.enumerate_adapters(apis).await
}

/// The positions of `adapters`, best first. The GPU counts for more than the compiler.
fn order(adapters: &[(&AdapterInfo, Option<Compiler>)], power: PowerPreference) -> Vec<usize> {
    let rank = |info: &AdapterInfo| match (info.device_type, power) {
        (DeviceType::Cpu, _) => 4,
        (_, PowerPreference::None) => 0,
        (DeviceType::DiscreteGpu, PowerPreference::HighPerformance) => 0,
        (DeviceType::IntegratedGpu, PowerPreference::LowPower) => 0,
        (DeviceType::DiscreteGpu | DeviceType::IntegratedGpu, _) => 1,
        (DeviceType::Other, _) => 2,
        (DeviceType::VirtualGpu, _) => 3,
    };
    let mut positions = Vec::from_iter(0..adapters.len());
    positions.sort_by_key(|&at| {
        let (info, compiler) = adapters[at];
        // Two APIs may disagree on the type of one GPU, which must not put FXC first.
        let same_gpu = adapters.iter().filter(|(other, _)| (other.vendor, other.device) == (info.vendor, info.device));
        match compiler {
            Some(Compiler::Fxc) => (same_gpu.map(|(other, _)| rank(other)).fold(0, Ord::max), true),
            _ => (rank(info), false),
        }
    });
    positions
}

#[cfg(test)]
mod tests {
    use DeviceType::*;
    use wgpu::Backend::{Dx12, Vulkan};

    use super::*;

    const FXC: Option<Compiler> = Some(Compiler::Fxc);

    /// The order of adapters, each of which is a GPU's number, its type, and its compiler unless it is Vulkan's.
    fn order_of(adapters: &[(u32, DeviceType, Option<Compiler>)], power: PowerPreference) -> Vec<usize> {
        let infos = Vec::from_iter(adapters.iter().map(|&(device, kind, compiler)| AdapterInfo {
            device,
            ..AdapterInfo::new(kind, compiler.map_or(Vulkan, |_| Dx12))
        }));
        order(&Vec::from_iter(infos.iter().zip(adapters.iter().map(|it| it.2))), power)
    }

    #[test]
    fn a_gpu_gets_fxc_only_if_it_has_nothing_else() {
        let order = |adapters| order_of(adapters, PowerPreference::HighPerformance);
        assert_eq!(order(&[(1, DiscreteGpu, FXC), (1, DiscreteGpu, None)]), [1, 0]);
        assert_eq!(order(&[(1, IntegratedGpu, None), (1, DiscreteGpu, FXC)]), [0, 1]);
        assert_eq!(order(&[(1, Cpu, None), (2, IntegratedGpu, None), (3, DiscreteGpu, FXC)]), [2, 1, 0]);
    }

    #[test]
    fn software_comes_last_under_any_preference() {
        let adapters = [(1, Cpu, None), (2, VirtualGpu, None), (3, IntegratedGpu, None), (4, DiscreteGpu, None)];
        assert_eq!(order_of(&adapters, PowerPreference::HighPerformance), [3, 2, 1, 0]);
        assert_eq!(order_of(&adapters, PowerPreference::LowPower), [2, 3, 1, 0]);
        assert_eq!(order_of(&adapters, PowerPreference::None), [1, 2, 3, 0]);
    }

    #[test]
    fn an_api_that_is_not_there_is_not_blamed_on_the_driver() {
        for value in ["gl", "noop", "vulcan", ""] {
            let reason = usable(Backends::from_comma_list(value), Some(value.into())).unwrap_err();
            assert!(reason.starts_with(&format!("WGPU_BACKEND is `{value}`, but on this system")), "{reason}");
        }
        assert!(usable(Backends::PRIMARY, Some("gl".into())).is_ok_and(|apis| !apis.is_empty()));
    }
}
