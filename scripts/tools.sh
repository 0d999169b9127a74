# shellcheck shell=bash
# Sourced by the scripts that need more than cargo. Tools are installed on first use, outside the clone.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/longstride
cases=${SHARED:-../shared}/cases
target_dir=${CARGO_TARGET_DIR:-target}

# About one case in eight, with every operation. Both digits count, as types and layouts cycle with a case's number.
one_in_eight='/([0-9]*([05]1|[16]4|[27]7|[38]0|[49]3|[27]2)|1)/|report/'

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

# Usage: apt_install PACKAGE...
apt_install() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --no-install-recommends "$@"
}

# Installs conda-forge's packages into $tools/FOLDER, unless they are there. Usage: conda_install FOLDER PACKAGE...
conda_install() {
  local prefix=$tools/$1 verb=install package
  for package in "${@:2}"; do
    compgen -G "$prefix/conda-meta/${package%%=*}-[0-9]*" >/dev/null && continue
    [[ -d $prefix/conda-meta ]] || verb=create
    micromamba "$verb" --quiet --yes --prefix "$prefix" --channel conda-forge "${@:2}"
    return
  done
}

# Puts spirv-val and actionlint first on the PATH.
use_checkers() {
  conda_install checkers spirv-tools actionlint
  PATH=$tools/checkers/bin:$PATH
}

# Cargo for another target: rustup's if it has that, else conda-forge's. Usage: cross_cargo TARGET COMMAND [options]
cross_cargo() {
  local path=$PATH
  if [[ $(rustup target list --installed) != *$1* ]]; then
    conda_install rust rust=1.96 "rust-std-$1=1.96"
    path=$tools/rust/bin:$PATH
  fi
  # Its own folder, since two compilers would keep rebuilding each other's build scripts.
  PATH=$path cargo "$2" --target "$1" --target-dir "$target_dir/cross" "${@:3}"
}

# Prints the first Rust program of a Markdown file. Usage: readme_program FILE
readme_program() {
  awk '/^```/ && inside { exit } inside { print } /^```rust$/ { inside = 1 }' "$1"
}

# Prints the profiles and test dependencies of a manifest. A crate that has them reuses the builds of that package.
# Usage: build_settings MANIFEST
build_settings() {
  awk '/^\[/ { wanted = /profile|dev-dependencies/ } wanted && !/^longstride =/' "$1"
}

# Judges the runner on the conformance cases. Usage: judge "MODE..." [judge options]
judge() {
  MODES=$1 bash "$cases/modes.sh" "$target_dir/debug/examples/replay" "${@:2}"
}
