"""Measure sourcekiln beside its peers: python benchmarks/run.py [NAME ...] [--output FILE]

With no names it runs all of them, which takes some hours on two cores. Leave the machine idle meanwhile.
docs/performance.md has the methods and the figures.
"""

import argparse
import compileall
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import overhead
import real_builds
from libtorch_speed import libtorch_speed
from measuring import CHECKOUT, Figures
from opencv_speed import opencv_speed, opencv_tuning
from resnet_speed import resnet_speed
from torch_extension import torch_extension

BENCHMARKS: dict[str, Callable[[Path], Figures]] = {
    "idle": overhead.idle,
    "one-file": overhead.one_file,
    "one-edit": overhead.one_edit,
    "chain": overhead.chain,
    "scale": overhead.scale,
    "opencv-build": real_builds.opencv_build,
    "opencv-cuda-build": real_builds.opencv_cuda_build,
    "opencv-edit": real_builds.opencv_edit,
    "opencv-cuda-shards": real_builds.opencv_cuda_shards,
    "extension-shards": real_builds.extension_shards,
    "torch-extension": torch_extension,
    "opencv-speed": opencv_speed,
    "opencv-tuning": opencv_tuning,
    "libtorch-speed": libtorch_speed,
    "resnet-speed": resnet_speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--output", type=Path, help="also write the figures as JSON")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark is called {min(unknown)}")
    # pip did this for the peers, and PYTHONDONTWRITEBYTECODE would keep a checkout from ever doing it.
    compileall.compile_dir(CHECKOUT / "src", quiet=1)
    results = {}
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="kiln-benchmark-") as folder:
            results[name] = BENCHMARKS[name](Path(folder))
            print(name, *(f"  {label:58} {value}" for label, value in results[name].items()), sep="\n", flush=True)
    if arguments.output:
        arguments.output.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
