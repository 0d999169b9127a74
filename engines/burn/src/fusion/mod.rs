//! Taking operations over from an unchanged model, as one more of burn's fusers.

mod builtin;
mod provider;
mod translate;

use std::sync::OnceLock;

use burn_cubecl::fusion::{self, RegistryError};

use crate::{Error, Result};

/// Adds our fusers to those of all devices, once.
pub fn register() -> Result<()> {
    static REGISTERED: OnceLock<Result<(), RegistryError>> = OnceLock::new();
    let registered =
        REGISTERED.get_or_init(|| fusion::register(provider::Provider).and_then(|()| builtin::replace_all()));
    registered.clone().map_err(|error| match error {
        RegistryError::ServiceRunning => Error::TooLate,
        duplicate @ RegistryError::DuplicateOptimization { .. } => Error::of_burn(duplicate),
    })
}
