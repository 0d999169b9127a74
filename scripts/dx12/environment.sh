# shellcheck shell=bash
# Where the DX12 tools are, and how Wine is started. Source tools.sh and debian.sh first.

dx12=$tools/dx12

export WINEPREFIX=$dx12/prefix
export WINEDEBUG=${WINEDEBUG:--all} VKD3D_DEBUG=${VKD3D_DEBUG:-err} XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/tmp}
# Our d3d12.dll and d3dcompiler_47.dll come before Wine's, and Wine does not offer to install .NET or a browser.
export WINEDLLOVERRIDES='d3d12=n,b;d3dcompiler_47=n;mscoree,mshtml='
# Wine only lists the adapter, which takes no display in this mode. The work goes from our d3d12.dll to lavapipe.
export WINE_D3D_CONFIG=renderer=no3d
export VK_DRIVER_FILES=/usr/share/vulkan/icd.d/lvp_icd.json
export WGPU_BACKEND=dx12
export FXC_RECORDS=${FXC_RECORDS:-$dx12/records} FXC_LOG=${FXC_LOG:-/dev/null}

wine() {
  in_debian wine /usr/lib/wine/wine64 "$@"
}
