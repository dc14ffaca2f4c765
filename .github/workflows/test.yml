name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", command: .ci/run }
          - { os: ubuntu-latest, python: "3.13", command: make test }
          - os: ubuntu-latest
            python: "3.12"
            command: make build && .venv/bin/pip install scikit-learn==1.6.0 && make test
          - { os: ubuntu-24.04-arm, python: "3.13", command: make test }
          - { os: macos-latest, python: "3.13", command: make test }
          - { os: ubuntu-latest, python: "3.14t", command: make test }
          - { os: ubuntu-latest, python: "3.13", command: CC=clang SIMKERN_OPENMP=0 make test }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: ${{ matrix.command }}

  # The runners have only new CPUs. QEMU has those without the dot product, AVX-512 or AVX2.
  emulated:
    runs-on: ubuntu-latest
    container: debian:bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: >
          apt-get update && apt-get install --yes --no-install-recommends
          ca-certificates gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross make python3-dev
          python3-venv qemu-user
      - run: make test-arm
      - run: make test ARGS=tests/test_platforms.py
