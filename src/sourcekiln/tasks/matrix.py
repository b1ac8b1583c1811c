"""matrix: the targets as the rows of a GitHub Actions matrix. It needs no download and no compiler."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import TypedDict, cast

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln import accelerators, files, report
from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options, is_a_version
from sourcekiln.model.shard import Shard
from sourcekiln.model.target import Target
from sourcekiln.planning.resolve import NoBindings, Wanted, resolve
from sourcekiln.planning.session import Session
from sourcekiln.planning.users_text import UsersText
from sourcekiln.platforms import CROSS, require_platform_name
from sourcekiln.platforms.protocol import CROSS_BUILDER
from sourcekiln.sources.patch_files import patch_fingerprint
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.toolchain.packages import BASE_LOCKS, BUILD_SYSTEM_LOCKS

RUNNERS = {
    "linux-64": "ubuntu-24.04",
    "linux-aarch64": "ubuntu-24.04-arm",
    "osx-64": "macos-15-intel",
    "osx-arm64": "macos-15",
    "win-64": "windows-2025",
}
_MOST_JOBS = 256


class Row(Struct, frozen=True, rename="kebab"):
    target: str
    recipe: str
    backend: str
    version: str
    platform: str
    runner: str
    cuda: str
    cuda_arch: str
    cache_key: str
    not_yet_built: bool
    cross: bool = False
    python: str = ""
    torch: str = ""
    shard: str = ""


class Lists(TypedDict, total=False):
    """Its flags, as `api.matrix` takes them."""

    recipe: Sequence[str]
    backend: Sequence[str]
    platform: Sequence[str]
    versions: Sequence[str]
    cudas: Sequence[str]
    cuda_archs: Sequence[str]
    pythons: Sequence[str]
    torches: Sequence[str]
    shards: int
    cross: bool


class Matrix(Outcome, frozen=True):
    include: list[Row]

    def lines(self) -> list[str]:
        return [json.dumps(self.data())]


def _listed(kind: str, texts: Sequence[str], known: Sequence[str]) -> list[str]:
    names = [name for text in texts for name in text.replace(",", " ").split()]
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)
    return list(dict.fromkeys(names))


def _targets(call: Call) -> Iterator[Target]:
    registry = call.session.registry
    recipes = _listed("recipe", call.flags.recipe, registry.names())
    backends = _listed("backend", call.flags.backend, accelerators.backends())
    for target in map(registry.target, call.all_named or call.session.offered()):
        if (not recipes or target.recipe.name in recipes) and (not backends or target.backend in backends):
            yield target


def _hash_if_there(path: Path) -> str:
    return files.sha256_of(path) if path.is_file() else ""


def _described(session: Session, wanted: Wanted) -> list[object]:
    folders = filter(None, (BASE_LOCKS, BUILD_SYSTEM_LOCKS, wanted.target.recipe.locks))
    locks = [session.settings.project / "kiln.lock", *(f / f"{wanted.target.platform}.lock" for f in folders)]
    variant, build = wanted.variant, wanted.build
    text = UsersText(session, wanted.target.recipe, variant, build, wanted.defines)
    return [
        repr((replace(variant, defines={}, options={}), (*wanted.specs[0], *wanted.specs[1]))),
        repr(wanted.parts),
        text.recorded_settings(),
        list(map(patch_fingerprint, wanted.patches)),
        list(map(_hash_if_there, locks)),
    ]


def _resolved(session: Session, target: Target, varied: Options, machine: Machine) -> Wanted:
    """An axis counts only for a target that it can change. This machine's interpreter says nothing of the runner's."""
    options = session.given | varied
    python = options.get("python") or session.options_of(target).get("python", "")
    options["python"], torch = python if is_a_version(python) else "", options.pop("torch", None)
    try:
        wanted = resolve(session, target, options, machine)
    except NoBindings:
        return resolve(session, target, options | {"python": ""}, machine)
    takes_torch = wanted.variant.torch or any(re.match(r"torch\b(?!-)", each) for each in wanted.build.build_requires)
    return resolve(session, target, options | {"torch": torch}, machine) if torch and takes_torch else wanted


def _row(session: Session, target: Target, varied: Options, builder: str) -> Row:
    wanted = _resolved(session, target, varied, Machine(builder))
    cuda, described = wanted.variant.cuda, [_described(session, member) for member in wanted.stack()]
    is_torchs = wanted.variant.torch and "cuda" not in wanted.options
    return Row(
        target=target.name,
        recipe=target.recipe.name,
        backend=target.backend,
        version=wanted.variant.version,
        platform=target.platform,
        runner=RUNNERS[builder],
        cuda=cuda.toolkit if cuda and not is_torchs else "",
        cuda_arch=",".join(cuda.architectures.spelled()) if cuda else "",
        cache_key=f"kiln-{target.name}-{target.platform}-{files.digest(described)[:16]}",
        not_yet_built=target.backend in target.recipe.unbuilt,
        cross=builder != target.platform,
        python=wanted.variant.python or "",
        torch=wanted.variant.torch or "",
    )


def _variations(call: Call) -> list[Options]:
    """Several architectures in one --cuda-arch are one row, as they are one build."""
    flags, options = call.flags, call.session.options
    lists = {
        "version": flags.versions or [options.get("version", "")],
        "cuda": flags.cudas or [call.session.given.get("cuda", "")],
        "python": flags.pythons,
        "torch": flags.torches,
    }
    values = {name: re.findall(r"[^,\s]+", ",".join(texts)) for name, texts in lists.items()}
    values["cuda_arch"] = [word.strip() for text in flags.cuda_archs for word in text.split(",") if word.strip()]
    values = {name: list(dict.fromkeys(listed)) for name, listed in values.items() if listed}
    for name, pattern, example in (("python", r"3\.([89]|[1-9]\d)", '"3.10"'), ("torch", r"\d+\.\d[\w.+]*", "2.9.1")):
        if odd := [each for each in values.get(name, ()) if not re.fullmatch(pattern, each)]:
            raise UsageError(f"cannot read the {name} version {odd[0]!r}", f"write it like {example}")
    if prod(map(len, values.values())) > _MOST_JOBS:
        raise UsageError(f"those lists give more than the {_MOST_JOBS} jobs that GitHub allows")
    return [cast(Options, dict(zip(values, chosen, strict=True))) for chosen in product(*values.values())]


def _platforms(call: Call, target: Target) -> list[tuple[str, str]]:
    """Each with the platform that builds for it. A target that names its own has only that one."""
    listed = _listed("platform", call.flags.platform, [*RUNNERS])
    own = call.session.options_of(target).get("platform")
    crosses = call.flags.cross or (own and not listed)
    platforms = listed or ([require_platform_name(own)] if own else [*CROSS] if crosses else [CROSS_BUILDER])
    only = getattr(call.session.settings.targets.get(target.name), "platform", None)
    return [(each, CROSS_BUILDER if crosses and each in CROSS else each) for each in platforms if only in (None, each)]


def _shards(call: Call) -> list[str]:
    if call.flags.shards is None:
        return [""]
    count = str(call.flags.shards).strip()
    if not (re.fullmatch(r"[1-9]\d{0,2}", count, re.ASCII) and int(count) <= _MOST_JOBS):
        raise UsageError(f"--shards takes a number from 1 to {_MOST_JOBS}, not {count!r}")
    return [str(Shard(number, int(count))) for number in range(1, int(count) + 1)]


def matrix(call: Call) -> Matrix:
    variations, shards = _variations(call), _shards(call)
    rows: dict[str, Row] = {}
    reasons = []
    for target in _targets(call):
        platforms = _platforms(call, target)
        for (platform, builder), varied in product(platforms, variations):
            try:
                row = _row(call.session, replace(target, platform=platform), varied, builder)
                rows[row.cache_key] = row  # a target without CUDA is the same for every release of it
            except UsageError as error:
                if call.all_named and len(platforms) == len(variations) == 1:
                    raise
                reasons.append(error.message)
    if not rows:
        message = "\n".join(["the matrix is empty", *dict.fromkeys(reasons)])
        raise UsageError(message, "widen --recipe, --backend or --platform; `kiln targets` lists what there is")
    if (jobs := len(rows) * len(shards)) > _MOST_JOBS:
        raise UsageError(f"the matrix has {jobs} jobs, and GitHub allows {_MOST_JOBS}", "narrow it with --recipe")
    if call.flags.torches and not any(row.torch for row in rows.values()):
        raise UsageError("--torches changes none of these targets", 'an extension has build-requires = ["torch"]')
    for reason in dict.fromkeys(reasons):
        report.note(f"left out: {reason}")
    return Matrix([replace(row, shard=shard) for row in rows.values() for shard in shards])
