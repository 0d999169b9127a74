//! Pools an image on WebGPU, for `index.html`. `scripts/build-browser` builds it.

#[cfg(target_family = "wasm")]
#[path = "../replay/case.rs"]
mod case;
#[cfg(target_family = "wasm")]
#[path = "../replay/operations.rs"]
mod operations;
#[cfg(target_family = "wasm")]
#[path = "../replay/tensors.rs"]
mod tensors;
#[cfg(target_family = "wasm")]
mod web;

fn main() {
    // A browser shows nothing of a panic but that it happened.
    #[cfg(target_family = "wasm")]
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
    println!("This example runs in a browser: see scripts/build-browser.");
}
