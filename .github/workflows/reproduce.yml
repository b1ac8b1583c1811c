name: reproduce

on:
  schedule:
    - cron: 17 3 * * 1
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: reproduce

jobs:
  reproduce:
    name: ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        target: [opencv-cpu, opencv-cuda, caffe-cpu]
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/build
        with:
          target: ${{ matrix.target }}
      - env:
          TARGET: ${{ matrix.target }}
        run: kiln reproduce "$TARGET"
