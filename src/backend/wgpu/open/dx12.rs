//! DX12's choice of shader compiler. wgpu does not tell which one it took, so we make the choice.

use std::fmt;

use wgpu::{Backends, Dx12Compiler, Features, PowerPreference};

/// One of Microsoft's compilers for HLSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compiler {
    /// The old one that is part of Windows. It is slow, and has no 64-bit integers.
    Fxc,
    Dxc,
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fxc => "FXC",
            Self::Dxc => "DXC",
        })
    }
}

/// The adapters under the best compiler that `WGPU_DX12_COMPILER` allows, or advice if there is none.
pub(super) async fn adapters(power: PowerPreference) -> Result<(Compiler, Vec<wgpu::Adapter>), &'static str> {
    let (attempts, advice) = attempts(Dx12Compiler::from_env().unwrap_or_default());
    for attempt in attempts {
        let mut adapters = super::adapters::adapters(Backends::DX12, power, attempt.clone()).await;
        if let Dx12Compiler::Auto = attempt {
            // Only DXC has these, so they prove which compiler wgpu took.
            adapters.retain(|adapter| adapter.features().intersects(Features::SHADER_INT64 | Features::SUBGROUP));
        }
        if !adapters.is_empty() {
            return Ok((if let Dx12Compiler::Fxc = attempt { Compiler::Fxc } else { Compiler::Dxc }, adapters));
        }
    }
    Err(advice)
}

/// What to ask wgpu for, one after another, and advice for when all fail.
///
/// `Auto` stands for a DXC that is linked into the program. It takes that if it is there, where `StaticDxc` would panic
/// if it is not.
fn attempts(wanted: Dx12Compiler) -> (Vec<Dx12Compiler>, &'static str) {
    use Dx12Compiler::*;
    let driver = "install your GPU's driver";
    match wanted {
        Auto => (vec![Dx12Compiler::default_dynamic_dxc(), Auto, Fxc], driver),
        Fxc => (vec![Fxc], driver),
        DynamicDxc { .. } => (
            vec![wanted],
            "WGPU_DX12_COMPILER asks for DXC, which needs dxcompiler.dll beside the program and Shader Model 6",
        ),
        StaticDxc => (
            vec![Auto],
            "WGPU_DX12_COMPILER asks for a static DXC, which needs wgpu's feature `static-dxc` and Shader Model 6",
        ),
    }
}

#[cfg(test)]
mod tests {
    use Dx12Compiler::*;

    use super::*;

    #[test]
    fn fxc_is_the_last_resort_and_a_static_dxc_is_never_demanded() {
        assert!(matches!(attempts(Auto).0[..], [DynamicDxc { .. }, Auto, Fxc]));
        assert!(matches!(attempts(StaticDxc).0[..], [Auto]));
        assert!(matches!(attempts(Dx12Compiler::default_dynamic_dxc()).0[..], [DynamicDxc { .. }]));
    }
}
