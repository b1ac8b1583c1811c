name: Build with sourcekiln
description: Build one target from pinned source, prove it, and pack it.

inputs:
  target:
    description: Such as opencv-cuda.
    required: true
  arguments:
    description: More of kiln's options, one word a line, such as --cuda-arch=8.6 or --python=3.12.
    default: ""
  project:
    description: The folder that holds kiln.toml.
    default: .
  shard:
    description: Such as 2/4. Only that share is compiled, into remote-ccache, and there are no outputs.
    default: ""
  deadline:
    description: Stop the build after this long, so that the cache is still saved.
    default: 5h30m

outputs:
  prefix:
    description: Where the target is installed.
    value: ${{ steps.build.outputs.prefix }}
  package:
    description: The archive.
    value: ${{ steps.build.outputs.package }}
  wheel:
    description: The wheel, if the target has one.
    value: ${{ steps.build.outputs.wheel }}

runs:
  using: composite
  steps:
    - id: prepare
      name: Install sourcekiln
      shell: bash
      working-directory: ${{ inputs.project }}
      env:
        TARGET: ${{ inputs.target }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        bash "$GITHUB_ACTION_PATH/install.sh"
        bash "$GITHUB_ACTION_PATH/steps.sh" prepare
    - uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: ${{ steps.prepare.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          ${{ steps.prepare.outputs.key }}-
          ${{ steps.prepare.outputs.any-key }}-
    - id: build
      name: Build, prove and pack
      shell: bash
      working-directory: ${{ inputs.project }}
      env:
        TARGET: ${{ inputs.target }}
        ARGUMENTS: ${{ inputs.arguments }}
        SHARD: ${{ inputs.shard }}
        DEADLINE: ${{ inputs.deadline }}
      run: bash "$GITHUB_ACTION_PATH/steps.sh" build
    # Also after a failure or the deadline: the next run then goes on from there.
    - if: ${{ !cancelled() && !inputs.shard && steps.prepare.outcome == 'success' && steps.build.outputs.compiled != 'false' }}
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: ${{ steps.prepare.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
