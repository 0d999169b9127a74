//! NVRTC, loaded here because cudarc looks for one major version, and the driver decides which will do.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use super::lower::PRELUDE;
use super::unavailable;
use crate::{Error, Result};

/// Each major version of CUDA, newest first, with its library and the package on PyPI that has it.
const RELEASES: [(c_int, &str, &str); 2] = [
    (13, if cfg!(windows) { "nvrtc64_130_0.dll" } else { "libnvrtc.so.13" }, "nvidia-cuda-nvrtc"),
    (12, if cfg!(windows) { "nvrtc64_120_0.dll" } else { "libnvrtc.so.12" }, "nvidia-cuda-nvrtc-cu12"),
];

/// Subnormals are kept and nothing is fused. Division and roots need only WGSL's accuracy.
const OPTIONS: [&str; 6] =
    ["--std=c++17", "--ftz=false", "--fmad=false", "--prec-div=false", "--prec-sqrt=false", "--disable-warnings"];

/// The compute capabilities of Tegra chips, whose machine code is not compatible with that of any other GPU.
const TEGRA: [c_int; 6] = [53, 62, 72, 87, 101, 110];

type Status = c_int;
type Program = *mut c_void;
type Texts = *const *const c_char;

/// A compiler for one kind of GPU.
pub(super) struct Nvrtc {
    library: &'static Library,
    /// The compute capability to compile for, as in 90.
    architecture: c_int,
    unguarded: bool,
    /// Whether a kernel may be launched while the one before it runs, since it begins by waiting for that.
    pub starts_early: bool,
}

impl Nvrtc {
    /// The newest NVRTC whose code a `driver` of this version, as in 12040, can run on a GPU of compute `capability`.
    ///
    /// Its kernels may be `unguarded`, for tests: an access outside its array then faults instead of being clamped.
    pub fn load(driver: c_int, capability: c_int, unguarded: bool) -> Result<Self> {
        static LIBRARIES: [OnceLock<Option<Library>>; RELEASES.len()] = [const { OnceLock::new() }; RELEASES.len()];
        let mut wanted = Vec::new();
        for ((_, file, package), library) in RELEASES.iter().zip(&LIBRARIES).filter(|(it, _)| it.0 <= driver / 1000) {
            // SAFETY: NVRTC may be loaded at any time, and this never unloads it.
            if let Some(library) = library.get_or_init(|| unsafe { Library::new(*file) }.ok())
                && let Some(architecture) = best_architecture(&architectures(library)?, capability)
            {
                // Before CUDA 12.3, a graph cannot capture such a launch.
                let starts_early = architecture >= 90 && driver >= 12_030;
                return Ok(Self { library, architecture, unguarded, starts_early });
            }
            wanted.push(format!("{file} (`pip install {package}`)"));
        }
        Err(unavailable(format!(
            "no NVRTC was found that compiles for compute capability {}.{}; install the CUDA toolkit, or put the \
             folder of a recent {} on {}",
            capability / 10,
            capability % 10,
            wanted.join(" or "),
            if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" },
        )))
    }

    /// Compiles lowered `code`, and returns what NVRTC calls `product`: `CUBIN` for machine code, or `PTX`.
    pub fn compile(&self, code: &str, product: &str) -> Result<Vec<u8>> {
        let text = |text: String| CString::new(text).map_err(|error| Error::caused(error.to_string(), error));
        let source = text(format!("{PRELUDE}\n{code}"))?;
        let chosen =
            [format!("-arch=sm_{}", self.architecture)].into_iter().chain(self.unguarded.then(|| "-DUNGUARDED".into()));
        let options = chosen.chain(OPTIONS.map(String::from)).map(text).collect::<Result<Vec<_>>>()?;
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));

        type Create = unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> Status;
        // SAFETY: the signatures are those of nvrtc.h, the texts outlive the calls, and the program is destroyed last.
        unsafe {
            let create: Create = symbol(self.library, "CreateProgram")?;
            let compile: unsafe extern "C" fn(Program, c_int, Texts) -> Status =
                symbol(self.library, "CompileProgram")?;
            let destroy: unsafe extern "C" fn(*mut Program) -> Status = symbol(self.library, "DestroyProgram")?;
            let mut program = null_mut();
            check(create(&mut program, source.as_ptr(), null(), 0, null(), null()))?;
            let result = match compile(program, options.len() as c_int, options.as_ptr()) {
                0 => self.fetch(program, product),
                status => self.fetch(program, "ProgramLog").and_then(|log| {
                    let log = String::from_utf8_lossy(&log);
                    Err(Error::Driver(
                        format!("NVRTC ended with status {status}: {}", log.trim_end_matches(['\0', '\n'])).into(),
                    ))
                }),
            };
            check(destroy(&mut program)).and(result)
        }
    }

    /// # Safety
    /// `program` must be alive, and `product` something that NVRTC hands out as bytes.
    unsafe fn fetch(&self, program: Program, product: &str) -> Result<Vec<u8>> {
        type Get<T> = unsafe extern "C" fn(Program, *mut T) -> Status;
        let mut size = 0;
        // SAFETY: the signatures are those of nvrtc.h, and the buffer has the size that was asked for.
        unsafe {
            check(symbol::<Get<usize>>(self.library, &format!("Get{product}Size"))?(program, &mut size))?;
            let mut bytes = vec![0; size];
            check(symbol::<Get<u8>>(self.library, &format!("Get{product}"))?(program, bytes.as_mut_ptr()))?;
            Ok(bytes)
        }
    }
}

/// The newest of the `known` architectures whose machine code runs on a GPU of compute `capability`.
fn best_architecture(known: &[c_int], capability: c_int) -> Option<c_int> {
    let runs = |architecture: &c_int| match TEGRA.contains(architecture) || TEGRA.contains(&capability) {
        true => *architecture == capability,
        // It also runs on the later GPUs of its generation.
        false => *architecture <= capability && architecture / 10 == capability / 10,
    };
    known.iter().copied().filter(runs).max()
}

fn architectures(library: &'static Library) -> Result<Vec<c_int>> {
    type Get = unsafe extern "C" fn(*mut c_int) -> Status;
    let mut count = 0;
    // SAFETY: the signatures are those of nvrtc.h, and the list has the length that was asked for.
    unsafe {
        check(symbol::<Get>(library, "GetNumSupportedArchs")?(&mut count))?;
        let mut architectures = vec![0; count as usize];
        check(symbol::<Get>(library, "GetSupportedArchs")?(architectures.as_mut_ptr()))?;
        Ok(architectures)
    }
}

/// # Safety
/// `F` must be the type of the function.
unsafe fn symbol<F: Copy>(library: &'static Library, name: &str) -> Result<F> {
    // SAFETY: the caller vouches for the type.
    let function = unsafe { library.get::<F>(format!("nvrtc{name}")) };
    function.map(|function| *function).map_err(|_| unavailable(format!("NVRTC lacks nvrtc{name}; install it anew")))
}

fn check(status: Status) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Driver(format!("NVRTC ended with status {status}").into())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_that_is_newer_than_nvrtc_gets_no_code_for_tegra() {
        let cuda_12_8 = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120];
        let chosen = [87, 90, 101, 103, 110, 121].map(|capability| best_architecture(&cuda_12_8, capability));
        assert_eq!(chosen, [Some(87), Some(90), Some(101), Some(100), None, Some(120)]);
        assert_eq!(best_architecture(&[90, 100], 101), None);
    }
}
