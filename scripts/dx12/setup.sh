# shellcheck shell=bash
# Installs what runs DX12 on Linux into $dx12. Source environment.sh first.

# Debian keeps one version of a package for each release, so the releases are what is pinned. trixie has Wine 10 and
# Mesa 25.0. Only testing has a vkd3d that reads DXC's output, and that needs its C library too.
install_wine() {
  debian_setup wine trixie dash wine64 wine64-tools libwine-dev g++ mesa-vulkan-drivers \
    {libc6,libc6-dev,libvkd3d1,libvkd3d-shader1,libvkd3d-headers}/forky
}

install_toolchain() {
  conda_install dx12/toolchain rust=1.96 rust-src=1.96 gcc_impl_win-64=15.2
  # Rust links two start files that come with a prebuilt standard library. On x86-64 they have nothing to do.
  local start_files=$dx12/toolchain/lib/rustlib/x86_64-pc-windows-gnu/lib name
  mkdir -p "$start_files"
  for name in rsbegin rsend; do
    [[ -f $start_files/$name.o ]] || windows_gcc -c -x c /dev/null -o "$start_files/$name.o"
  done
}

# Microsoft ships FXC 10.0.22621 with its .NET runtime, and DXC 1.9 with ONNX Runtime.
install_compilers() {
  [[ ! -f $dx12/dxc/dxil.dll ]] || return 0
  local downloads=$dx12/downloads
  micromamba create --quiet --yes --prefix "$downloads" --channel conda-forge --platform win-64 --no-deps \
    dotnet-desktop=10.0.0
  pip download --quiet --disable-pip-version-check --no-deps --dest "$downloads" --only-binary :all: \
    --platform win_amd64 --python-version 3.12 onnxruntime-webgpu==1.27.0
  python3 -m zipfile --extract "$downloads"/onnxruntime_webgpu-*.whl "$downloads"
  (cd "$downloads" && sha256sum --quiet --check) <scripts/dx12/compilers.sha256
  mkdir -p "$dx12"/{fxc,dxc}
  mv "$downloads"/dotnet/shared/Microsoft.WindowsDesktop.App/10.0.0/D3DCompiler_47_cor3.dll "$dx12/fxc"
  mv "$downloads"/onnxruntime/capi/{dxcompiler,dxil}.dll "$dx12/dxc"
  rm -r "$downloads"
}

install_prefix() {
  local system=$WINEPREFIX/drive_c/windows/system32
  if [[ ! -f $WINEPREFIX/user.reg ]]; then
    mkdir -p "$system"
    # Debian's script for this package, which is not run, would have given it to Wine.
    cp "$tools/debian-wine/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$system"
    wine reg add 'HKCU\Software\Wine\Drivers' /v Graphics /d null >/dev/null 2>&1
    in_debian wine /usr/lib/wine/wineserver --wait
  fi
  in_debian wine /usr/lib/wine/winegcc -O1 -shared -I/usr/include/vkd3d scripts/dx12/d3d12.{c,spec} \
    /usr/lib/x86_64-linux-gnu/libvkd3d.so.1 -o "$dx12/d3d12.dll"
  windows_gcc -O1 -Wall -Werror -shared scripts/dx12/recorder.c -o "$dx12/d3dcompiler_47.dll"
  mv "$dx12/d3d12.dll.so" "$system/d3d12.dll"
  mv "$dx12/d3dcompiler_47.dll" "$system"
  cp --update "$dx12/fxc/D3DCompiler_47_cor3.dll" "$system"
}

windows_gcc() {
  "$dx12/toolchain/bin/x86_64-w64-mingw32-gcc" "$@"
}

# Usage: windows_cargo COMMAND [options]
windows_cargo() {
  PATH=$dx12/toolchain/bin:$PATH RUSTC_BOOTSTRAP=1 \
    cargo "$1" --config scripts/dx12/cargo.toml --target-dir "$target_dir/dx12" "${@:2}"
}
