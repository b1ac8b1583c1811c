name: build

on:
  workflow_call:
    inputs:
      targets:
        description: Targets, by comma.
        type: string
        required: true
      project:
        description: The folder that holds kiln.toml.
        type: string
        default: .
      pythons:
        description: Python versions, by comma, for the targets that have a wheel.
        type: string
        default: ""
      torches:
        description: Releases of torch, by comma, for its extensions.
        type: string
        default: ""
      versions:
        description: Versions of the recipes, by comma.
        type: string
        default: ""
      cudas:
        description: CUDA releases, by comma.
        type: string
        default: ""
      cuda-arch:
        description: The cards that each CUDA build is for.
        type: string
        default: ""
      platforms:
        description: linux-64, linux-aarch64, osx-arm64, osx-64 or win-64, by comma.
        type: string
        default: ""
      cross:
        description: Build for linux-aarch64 and win-64 on Linux, and not on their own runners.
        type: boolean
        default: false
      shards:
        description: Spread each build's compiles over this many jobs.
        type: number
        default: 1
      gpu-runner:
        description: The label of a runner with a GPU, which verifies each package for a device.
        type: string
        default: ""
      attest:
        description: Attest the files. The caller must grant id-token and attestations.
        type: boolean
        default: false
      artifact:
        description: The name of the artifact with all packages and wheels.
        type: string
        default: dist

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      all: ${{ steps.plan.outputs.all }}
      shards: ${{ steps.plan.outputs.shards }}
      on-gpu: ${{ steps.plan.outputs.on-gpu }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: project
          submodules: recursive
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: sourcekiln
          persist-credentials: false
      - run: bash sourcekiln/.github/actions/build/install.sh
      - id: plan
        working-directory: project/${{ inputs.project }}
        env:
          TARGETS: ${{ inputs.targets }}
          PYTHONS: ${{ inputs.pythons }}
          TORCHES: ${{ inputs.torches }}
          VERSIONS: ${{ inputs.versions }}
          CUDAS: ${{ inputs.cudas }}
          CUDA_ARCH: ${{ inputs.cuda-arch }}
          PLATFORMS: ${{ inputs.platforms }}
          SHARDS: ${{ inputs.shards }}
          CROSS: ${{ inputs.cross && '--cross' || '' }}
        run: |
          IFS=$', \n' read -rd '' -a targets <<<"$TARGETS" || true
          asked=("${targets[@]/#/--target=}" ${PYTHONS:+"--pythons=$PYTHONS"} ${TORCHES:+"--torches=$TORCHES"}
            ${VERSIONS:+"--versions=$VERSIONS"} ${CUDAS:+"--cudas=$CUDAS"} ${CUDA_ARCH:+"--cuda-arch=$CUDA_ARCH"}
            ${PLATFORMS:+"--platform=$PLATFORMS"} ${CROSS:+"$CROSS"})
          all=$(kiln matrix "${asked[@]}")
          shards=$(kiln matrix "${asked[@]}" "--shards=$SHARDS")
          on_gpu=$(jq -c '.include | map(select(.backend != "cpu" and .platform == "linux-64"))' <<<"$all")
          printf 'all=%s\nshards=%s\non-gpu=%s\n' "$all" "$shards" "$on_gpu" >>"$GITHUB_OUTPUT"

  # One that fails costs only time: the build compiles whatever it lacks.
  shard:
    name: ${{ matrix.target }} ${{ matrix.version }} ${{ matrix.platform }} ${{ matrix.python }} ${{ matrix.torch }} ${{ matrix.shard }}
    needs: plan
    if: inputs.shards > 1
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.shards) }}
    runs-on: ${{ matrix.runner }}
    continue-on-error: true
    timeout-minutes: 355
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: project
          submodules: recursive
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: sourcekiln
          persist-credentials: false
      - name: Make room for CUDA
        if: (matrix.cuda-arch != '' || matrix.torch != '') && runner.os == 'Linux' && runner.environment == 'github-hosted'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: ./sourcekiln/.github/actions/build
        env:
          KILN_REMOTE_CCACHE: ${{ github.workspace }}/shares
        with:
          target: ${{ matrix.target }}
          project: project/${{ inputs.project }}
          shard: ${{ matrix.shard }}
          arguments: |
            --platform=${{ matrix.platform }}
            ${{ inputs.versions && format('--version={0}', matrix.version) }}
            ${{ matrix.python && format('--python={0}', matrix.python) }}
            ${{ matrix.torch && format('--torch={0}', matrix.torch) }}
            ${{ matrix.cuda && inputs.cudas && format('--cuda={0}', matrix.cuda) }}
            ${{ matrix.cuda-arch && format('--cuda-arch={0}', matrix.cuda-arch) }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: share-of-${{ inputs.artifact }}-${{ matrix.cache-key }}-${{ strategy.job-index }}
          path: shares
          compression-level: 0
          retention-days: 1
          if-no-files-found: ignore

  build:
    name: ${{ matrix.target }} ${{ matrix.version }} ${{ matrix.platform }} ${{ matrix.python }} ${{ matrix.torch }}
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.all) }}
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.not-yet-built }}
    timeout-minutes: 355
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: project
          submodules: recursive
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: sourcekiln
          persist-credentials: false
      - name: Make room for CUDA
        if: (matrix.cuda-arch != '' || matrix.torch != '') && runner.os == 'Linux' && runner.environment == 'github-hosted'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Install Wine, for the checks
        if: matrix.cross && matrix.platform == 'win-64' && runner.environment == 'github-hosted'
        run: sudo apt-get update && sudo apt-get install -y --no-install-recommends wine wine64
      - if: inputs.shards > 1
        continue-on-error: true
        uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: share-of-${{ inputs.artifact }}-${{ matrix.cache-key }}-*
          merge-multiple: true
          path: shares
      - uses: ./sourcekiln/.github/actions/build
        env:
          KILN_REMOTE_CCACHE: ${{ inputs.shards > 1 && format('{0}/shares', github.workspace) || '' }}
        with:
          target: ${{ matrix.target }}
          project: project/${{ inputs.project }}
          arguments: |
            --platform=${{ matrix.platform }}
            --output=${{ github.workspace }}/built
            ${{ inputs.versions && format('--version={0}', matrix.version) }}
            ${{ matrix.python && format('--python={0}', matrix.python) }}
            ${{ matrix.torch && format('--torch={0}', matrix.torch) }}
            ${{ matrix.cuda && inputs.cudas && format('--cuda={0}', matrix.cuda) }}
            ${{ matrix.cuda-arch && format('--cuda-arch={0}', matrix.cuda-arch) }}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: part-of-${{ inputs.artifact }}-${{ matrix.cache-key }}
          path: built
          compression-level: 0
          retention-days: 1
          if-no-files-found: error

  verify:
    name: ${{ matrix.target }} on a GPU
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && inputs.gpu-runner != '' && needs.plan.outputs.on-gpu != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.on-gpu) }}
    runs-on: ${{ inputs.gpu-runner }}
    continue-on-error: ${{ matrix.not-yet-built }}
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: sourcekiln
          persist-credentials: false
      - run: bash sourcekiln/.github/actions/build/install.sh
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: part-of-${{ inputs.artifact }}-${{ matrix.cache-key }}
          path: ${{ runner.temp }}/built
      - env:
          PYTHON: ${{ matrix.python }}
        run: kiln verify --prefix "$RUNNER_TEMP"/built/*.tar.gz --require-device ${PYTHON:+"--python=$PYTHON"}

  # It has the caller's permissions: one that asked for more would stop every caller that does not attest.
  gather:
    name: Gather
    needs: [build, verify]
    if: ${{ !cancelled() && needs.build.result == 'success' && needs.verify.result != 'failure' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: part-of-${{ inputs.artifact }}-kiln-*
          merge-multiple: true
          path: built
      - if: inputs.attest
        uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-path: built/*
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: ${{ inputs.artifact }}
          path: built
          compression-level: 0
          if-no-files-found: error
