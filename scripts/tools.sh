# shellcheck shell=bash
# Sourced by the scripts that need more than cargo. Tools are installed on first use, outside the clone.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/longstride
cases=${SHARED:-../shared}/cases

# Puts a Python with numpy, ruff and mypy first on the PATH.
use_python_tools() {
  [[ -x $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
  PATH=$tools/venv/bin:$PATH
  pip install --quiet --disable-pip-version-check numpy 'ruff==0.17.*' 'mypy==2.5.*'
}

# Has PyPI's NVRTC compile every family of kernels. Usage: test_nvrtc PACKAGE
test_nvrtc() {
  local folder=$tools/${1%%=*}
  [[ -d $folder ]] || pip install --quiet --disable-pip-version-check --target "$folder" "$1"
  LD_LIBRARY_PATH=$(echo "$folder"/nvidia/*/lib) cargo test --lib -- --ignored nvrtc_
}

# `cargo check` for the browser: with rustup's toolchain if it has the target, else with conda-forge's.
check_wasm() {
  local target=wasm32-unknown-unknown toolchain=$tools/rust-wasm path=$PATH
  if [[ $(rustup target list --installed) != *$target* ]]; then
    [[ -d $toolchain/lib/rustlib/$target ]] ||
      micromamba create --yes --prefix "$toolchain" --channel conda-forge rust=1.96 "rust-std-$target"
    path=$toolchain/bin:$PATH
  fi
  # Its own folder, since two compilers would keep rebuilding each other's build scripts.
  PATH=$path cargo check --target "$target" --target-dir "${CARGO_TARGET_DIR:-target}/wasm"
}

# Judges the runner on the conformance cases. Usage: judge "MODE..." [judge options]
judge() {
  MODES=$1 bash "$cases/modes.sh" "${CARGO_TARGET_DIR:-target}/debug/examples/replay" "${@:2}"
}
