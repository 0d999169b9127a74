//! The one error type.

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// longstride refused an operation, or found a bad index.
    #[error(transparent)]
    Longstride(#[from] longstride::Error),
    /// This build of burn compiles its kernels in a way that takes no source text.
    #[error(
        "burn's runtime `{runtime}` takes no source from longstride; build burn with its feature `wgpu` but without \
         `vulkan` and `metal`, or use the feature `cuda` of longstride-burn"
    )]
    NoSource {
        /// The name of cubecl's runtime.
        runtime: String,
    },
    /// burn fixes its fusers at its first operation.
    #[error("burn has already run an operation; set up longstride before making the first tensor")]
    TooLate,
    /// The device did not come from this crate's set-up.
    #[error("longstride is not attached to the device {0}")]
    NotAttached(String),
    /// burn could not open its device, or could not run or read what it was given.
    #[error("burn failed: {0}")]
    Burn(String),
}

impl Error {
    pub(crate) fn of_burn(error: impl std::fmt::Display) -> Self {
        Self::Burn(error.to_string())
    }
}
