//! Tests of the public API, in one binary because linking takes long.

mod adoption;
mod bad_input;
mod faults;
mod memory;
mod oracle;
mod overlap;
mod results;
mod support;
mod threads;
mod transfers;
mod validation;
mod views;
