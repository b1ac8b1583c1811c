name: matrix

on:
  workflow_dispatch:
    inputs:
      targets:
        description: Targets, by comma.
        default: opencv-cpu,opencv-opencl,opencv-vulkan,opencv-cuda,opencv-cudnn,caffe-cpu,caffe-cuda,caffe-cudnn
      platforms:
        description: linux-64, linux-aarch64, osx-arm64, osx-64 or win-64, by comma.
        default: linux-64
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
  build:
    uses: ./.github/workflows/build.yml
    with:
      targets: ${{ inputs.targets }}
      platforms: ${{ inputs.platforms }}
      cross: ${{ inputs.cross }}
      versions: ${{ inputs.versions }}
      cudas: ${{ inputs.cudas }}
      cuda-arch: ${{ inputs.cuda-arch }}
      gpu-runner: ${{ vars.GPU_RUNNER }}
