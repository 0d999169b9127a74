//! Tests of the public API, in one binary because linking takes long.

mod adoption;
mod bad_input;
mod faults;
mod memory;
mod overlap;
mod support;
mod threads;
mod transfers;
mod views;
