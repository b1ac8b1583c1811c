name: matrix

on:
  workflow_dispatch:
    inputs:
      recipes:
        description: Recipes, by comma. Empty for all.
        default: opencv,caffe
      backends:
        description: Backends, by comma. Empty for all.
        default: ""
      platforms:
        description: linux-64, linux-aarch64, osx-arm64, osx-64 or win-64, by comma.
        default: linux-64,win-64
      cross:
        description: Build for linux-aarch64 and win-64 on Linux, and not on their own runners, where win-64 has MSVC.
        type: boolean
        default: false
      versions:
        description: Versions of the recipes, by comma. Empty for the default.
        default: ""
      cudas:
        description: CUDA releases, by comma. Empty for the default.
        default: ""
      cuda-arch:
        description: The cards to build for. It must cover the GPU runner's.
        default: 7.5+PTX

permissions:
  contents: read

concurrency:
  group: matrix-${{ github.ref }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      all: ${{ steps.plan.outputs.all }}
      on-gpu: ${{ steps.plan.outputs.on-gpu }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: plan
        env:
          RECIPES: ${{ inputs.recipes }}
          BACKENDS: ${{ inputs.backends }}
          PLATFORMS: ${{ inputs.platforms }}
          VERSIONS: ${{ inputs.versions }}
          CUDAS: ${{ inputs.cudas }}
          CROSS: ${{ inputs.cross && '--cross' || '' }}
          KILN_CUDA_ARCH: ${{ inputs.cuda-arch }}
        run: |
          all=$(python3 bootstrap.py kiln matrix "--recipe=$RECIPES" "--backend=$BACKENDS" "--platform=$PLATFORMS" \
            "--versions=$VERSIONS" "--cudas=$CUDAS" ${CROSS:+"$CROSS"})
          on_gpu=$(jq -c '.include | map(select(.backend != "cpu" and .platform == "linux-64"))' <<<"$all")
          printf 'all=%s\non-gpu=%s\n' "$all" "$on_gpu" >>"$GITHUB_OUTPUT"

  build:
    name: ${{ matrix.target }} ${{ matrix.version }} for ${{ matrix.platform }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.all) }}
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.not-yet-built }}
    timeout-minutes: 355
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Make room for CUDA
        if: matrix.cuda != '' && runner.os == 'Linux' && runner.environment == 'github-hosted'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Install Wine, for the checks
        if: matrix.cross && matrix.platform == 'win-64'
        run: sudo apt-get update && sudo apt-get install -y --no-install-recommends wine wine64
      - id: build
        uses: ./.github/actions/build
        with:
          target: ${{ matrix.target }}
          arguments: |
            --platform=${{ matrix.platform }}
            --version=${{ matrix.version }}
            ${{ matrix.cuda && format('--cuda={0}', matrix.cuda) }}
            ${{ matrix.cuda && format('--cuda-arch={0}', matrix.cuda-arch) }}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: ${{ matrix.cache-key }}
          path: ${{ steps.build.outputs.package }}
          compression-level: 0
          if-no-files-found: error

  verify:
    name: ${{ matrix.target }} on a GPU
    needs: [plan, build]
    # The repository variable GPU_RUNNER holds that runner's label.
    if: ${{ !cancelled() && needs.plan.result == 'success' && vars.GPU_RUNNER != '' && needs.plan.outputs.on-gpu != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.on-gpu) }}
    runs-on: ${{ vars.GPU_RUNNER }}
    continue-on-error: ${{ matrix.not-yet-built }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: ${{ matrix.cache-key }}
          path: dist
      - run: python3 bootstrap.py kiln verify --prefix dist/*.tar.gz --require-device
