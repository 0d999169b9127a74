//! Tests of the public API, in one binary because linking takes long.

mod adoption;
mod bad_input;
mod cpu;
#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
mod cuda;
mod differences;
mod endurance;
mod examples;
mod exported;
mod expressions;
mod extremes;
mod faults;
mod imports;
mod index_gradients;
mod indexing;
mod late_errors;
mod manual;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod normalizations;
mod oracle;
mod order;
mod overlap;
mod plans;
mod prepared;
mod results;
mod support;
mod threads;
mod transfers;
mod validation;
mod views;
mod volume_pyramid;
