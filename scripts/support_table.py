"""Record a real run, and write the support table from all recorded runs.

python scripts/support_table.py smoke opencv-cpu [--prefix DIR]      record what is installed
python scripts/support_table.py configure opencv-cpu [OPTION...]     record a configure and its gate
python scripts/support_table.py verify TARGET --prefix /usr          record the checks on a distribution's build
python scripts/support_table.py from FILE PACKAGE                    record another machine's `verify --json` of
                                                                     that package or install
python scripts/support_table.py                                      only write docs/support.md
"""

import argparse
import json
import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import tomli_w

from sourcekiln import Check
from sourcekiln.accelerators import device_for
from sourcekiln.frontend.arguments import parse
from sourcekiln.model.manifest import Manifest, read_manifest, read_manifests
from sourcekiln.model.options import BuildOptions, build_options
from sourcekiln.planning.session import Session
from sourcekiln.store.archive import unpack

CHECKOUT = Path(__file__).parents[1]
RUNS, PAGE = CHECKOUT / "docs/runs.toml", CHECKOUT / "docs/support.md"
MARK = "<!-- scripts/support_table.py writes the rest of this page from runs.toml. -->\n"
_EMULATED = re.compile(r" ?\(under (QEMU|Wine)\)$")


class Run(msgspec.Struct, omit_defaults=True):
    target: str
    options: str
    day: str
    passed: list[str] = []
    """Empty for a run that ended at configure."""
    not_run: list[str] = []
    cuda: str = ""
    device: str = ""
    foreign: bool = False
    """The checks ran on a library that somebody else built."""
    emulator: str = ""


def spelled(request: BuildOptions, platform: str = "linux-64") -> str:
    words = [f"--platform {platform}"] if platform != "linux-64" else []
    words += [f"--version {request['version']}"] if "version" in request else []
    words += [f"-o {name}={value}" for name, value in request.get("options", {}).items()]
    words += [f"-D {name}={value}" for name, value in request.get("defines", {}).items()]
    words += [
        f"--{name.replace('_', '-')} {request.get(name)}"
        for name in ("build_type", "compiler", "sanitize", "toolchain", "sandbox", "glibc")
        if name in request
    ]
    return " ".join(words + (["--python"] if "python" in request else []))


def record(arguments: list[str]) -> Run:
    """A run that fails is not recorded."""
    command = [sys.executable, "-m", "sourcekiln", *arguments, "--json"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    target, options = result["target"], parse(arguments, Path.cwd()).options
    if "checks" not in result:
        asked = spelled(build_options(options), options.get("platform", "linux-64"))
        return Run(target, asked, str(date.today()), cuda=options.get("cuda", ""))

    session = Session(Path.cwd(), options)
    found = session.target(target)
    run = checked(result, read_manifest(session.prefix_for(found), found.recipe.name))
    device = device_for(found.backend)
    if device.can_be_absent and not (run.device or run.emulator) and (cards := device.found_on(session.machine)):
        run.device = cards[0].name + (", a software device" if cards[0].is_software else "")
    return run


def checked(result: dict[str, Any], manifest: Manifest | None) -> Run:
    """`result` is what `smoke --json` or `verify --json` printed."""
    checks = msgspec.convert(result["checks"], list[Check])
    if failed := [check.name for check in checks if check.status == "failed"]:
        sys.exit(f"not recorded, since these checks failed: {', '.join(failed)}")
    asked = spelled(manifest.request, manifest.platform) if manifest else ""
    run = Run(result["target"], asked, str(date.today()), foreign=not manifest)
    run.emulator = next((found[1] for check in checks if (found := _EMULATED.search(check.detail))), "")
    run.passed = [check.name for check in checks if check.status == "passed"]
    run.not_run = [check.name for check in checks if check.status == "not-run"]
    if manifest and manifest.cuda:
        run.cuda = f"{manifest.cuda.toolkit} for {' '.join(manifest.cuda.architectures.spelled())}"
    if not run.target.endswith("-cpu"):
        run.device = next((check.detail for check in checks if (check.name, check.status) == ("device", "passed")), "")
        run.device = _EMULATED.sub("", run.device)
    return run


def record_from(arguments: list[str]) -> Run:
    parser = argparse.ArgumentParser(prog="support_table.py from")
    parser.add_argument("file", type=Path, help="what `kiln verify --json` printed on the other machine")
    parser.add_argument("package", type=Path, help="the package or install that it checked")
    parser.add_argument("--device", help="the card, where no check names it")
    options = parser.parse_args(arguments)
    result = json.loads(options.file.read_text().splitlines()[-1])
    with TemporaryDirectory() as folder:
        prefix = options.package if options.package.is_dir() else unpack(options.package, Path(folder))
        manifests = [manifest for manifest in read_manifests(prefix) if manifest.target == result["target"]]
    if not manifests:
        parser.error(f"{options.package} does not hold {result['target']}")
    run = checked(result, manifests[0])
    run.device = options.device or run.device
    if run.cuda and not run.device and not run.not_run:
        parser.error("no check names the card; give it with --device")
    return run


def with_run(runs: list[Run], new: Run) -> list[Run]:
    """It replaces an earlier run of the same build, but never one on another device."""
    kept = [
        run
        for run in runs
        if (run.target, run.options) != (new.target, new.options) or run.device not in ("", new.device)
    ]
    return sorted([*kept, new], key=lambda run: (run.target, run.options))


def row(run: Run) -> str:
    options = f"`{run.options}`" if run.options else "defaults"
    if not run.passed:
        return f"| `{run.target}` | {options} | {run.cuda} | not yet built: configure and gate only | | | {run.day} |"
    device = "" if run.target.endswith("-cpu") else run.device or "none"
    smoke = f"{len(run.passed)} passed" + (f" under emulation ({run.emulator})" if run.emulator else "")
    smoke += f"; not run: {', '.join(run.not_run)}" if run.not_run else ""
    built = "not yet built: checked on Debian's package" if run.foreign else "yes"
    return f"| `{run.target}` | {options} | {run.cuda} | {built} | {smoke} | {device} | {run.day} |"


def read_runs() -> list[Run]:
    return msgspec.toml.decode(RUNS.read_bytes(), type=dict[str, list[Run]])["run"] if RUNS.exists() else []


def page(runs: list[Run]) -> str:
    lines = ["| Target | Options | CUDA | Built | Smoke checks | Run on device | Day |", "|---" * 7 + "|"]
    for target in Session(CHECKOUT, {}).registry.targets():
        own = sorted((run for run in runs if run.target == target), key=lambda run: (not run.passed, run.options))
        lines += list(map(row, own)) or [f"| `{target}` | | | not yet built | | | |"]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines) + "\n"


def main() -> None:
    runs = read_runs()
    if arguments := sys.argv[1:]:
        runs = with_run(runs, record_from(arguments[1:]) if arguments[0] == "from" else record(arguments))
        RUNS.write_text(tomli_w.dumps({"run": msgspec.to_builtins(runs)}))
    PAGE.write_text(page(runs))


if __name__ == "__main__":
    main()
