//! Each test runs the same code on plain burn and with longstride attached. One binary, because linking takes long.

mod errors;
mod fusion;
mod modules;
mod sorts;
mod support;
