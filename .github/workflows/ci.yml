name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
      - name: Let bubblewrap make the namespace that Wine runs in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - run: cargo run --example self_check

  engines:
    strategy:
      fail-fast: false
      matrix:
        engine: [burn, candle]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
        with:
          workspaces: engines/${{ matrix.engine }}
      - run: sudo apt-get update -qq && sudo apt-get install -qq libvulkan1 mesa-vulkan-drivers
      - run: scripts/test-engines ${{ matrix.engine }}

  # Metal runs on the virtual machine's GPU, and DX12 on WARP.
  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, backend: metal }
          - { os: windows-latest, backend: dx12, compiler: fxc }
          - { os: windows-latest, backend: dx12, compiler: dxc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
      WGPU_DX12_COMPILER: ${{ matrix.compiler }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
      - name: Put the Windows SDK's dxcompiler.dll on the path
        if: matrix.compiler == 'dxc'
        shell: pwsh
        run: |
          $dll = Get-Item "${env:ProgramFiles(x86)}/Windows Kits/10/bin/*/x64/dxcompiler.dll" | Select-Object -Last 1
          Add-Content $env:GITHUB_PATH $dll.DirectoryName
      - run: cargo run --example self_check -- --memory 256
      - run: cargo test --no-fail-fast
        if: ${{ !cancelled() }}
