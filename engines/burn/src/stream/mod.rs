//! Running longstride's plans in cubecl's stream, on the memory of burn's tensors.

mod engine;
mod launcher;
mod node;
mod status;
mod types;

pub use engine::Engine;
pub use launcher::Language;
pub use node::Node;
pub use types::{burn_type, our_type, row_major};
