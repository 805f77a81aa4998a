# This workflow has never been run: the project is not on GitHub yet. `make workflow-check` checks it with actionlint.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  check:
    name: Lint and test
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          # Past releases are built from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: .ci/run

  rust:
    name: Rust tests on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    steps:
      - uses: actions/checkout@v5
      - run: cargo test --locked --no-fail-fast --workspace --exclude spawngate-bindings --exclude spawngate-command

  benchmarks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: make bench-short

  source:
    name: Install from source
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          # pip clones this checkout, and cannot clone a shallow one.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: make package
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  wheels:
    name: Wheel for ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
        # The first gives the abi3 wheel, for every Python with a GIL.
        python: ["3.10", "3.14t"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # maturin packs the command that this builds. On Linux it is built in maturin's container, for its older glibc.
      - if: runner.os != 'Linux'
        run: python backend/spawngate_backend.py
      - uses: PyO3/maturin-action@v1
        with:
          before-script-linux: python3.10 backend/spawngate_backend.py
          # On Linux it builds in a container, whose interpreters go by their versions.
          args: --release --out dist --interpreter ${{ runner.os == 'Linux' && format('python{0}', matrix.python) || 'python' }}
          manylinux: "2_28"
      - name: Self-test
        run: |
          python -m pip install 'pip>=25.1'
          python -m pip install --group test dist/*.whl
          spawngate doctor --self-test
      - name: Test the wheel
        if: ${{ !cancelled() }}
        run: |
          # macOS allows 256 descriptors unless more are asked for.
          [ "$RUNNER_OS" != macOS ] || ulimit -n 4096
          python -m pytest -q -n 4
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.os }}-${{ matrix.python }}
          path: dist/*.whl
          if-no-files-found: error

  musl:
    name: Wheel for musl on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm]
    steps:
      - uses: actions/checkout@v5
      - name: Build and self-test
        run: |
          docker run --rm --init --volume "$PWD:/source" --workdir /source rust:alpine sh -ec '
            apk add build-base linux-headers patchelf python3-dev
            python3 -m venv /venv
            . /venv/bin/activate
            pip install maturin
            python backend/spawngate_backend.py
            maturin build --release --compatibility musllinux_1_2 --out dist
            pip install dist/*.whl
            spawngate doctor --self-test'
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-musl-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error
