"""The one owner of a work tree: which stages are done, whether the next may go on from there, and what may be shared.

A stage that succeeds leaves a *stamp* of its inputs, and a *seal* of every file in the tree. The next stage goes on
only from an unbroken seal. After anything else (a failure, a kill, a test, a shell) configure starts again, in an
empty folder and on the source as it was laid out. So it does after an edit, unless that can be made in place.
No result has a history that its key does not tell.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from sourcekiln import files, report
from sourcekiln.errors import first_few
from sourcekiln.install.stand_in_prefix import EARLY
from sourcekiln.model.workspace import staged_prefix
from sourcekiln.plan import CONTENTS, Inputs, Plan, Stage, changed_inputs, differences
from sourcekiln.toolchain import machine_files, work_root

SHAREABLE = "stamps/shareable"
OUTDATED = "stamps/outdated.json"
"""The hashes that edited files had. It is there only while the staged install is of the present configure."""
_VOUCHED, _PROVEN, _STATE = "stamps/vouched", "stamps/proven", "stamps/state.json"
_MACHINE = "stamps/machine-{}.json"
_ORDER: tuple[Stage, ...] = ("patch", "configure", "build", "install")
_WRITABLE = ("build", "deps", "prebuilt", "tmp", EARLY)
_RUNNERS_OWN = ("Testing/", "meson-logs/", "meson-private/", ".ninja_", "install_manifest")
Marks = dict[str, int]


@dataclass
class _State:
    folder: str = ""
    kept_at: str = ""
    """Where a person's changes to that folder are saved."""
    source: Marks = field(default_factory=dict)
    """As our last command left it. What differs since was changed by hand."""
    pristine: bool = False
    """That is as it was laid out."""
    busy: bool = False
    """A command of ours was at work, and never ended."""
    seal: str = ""
    shareable: bool = False
    vouched: bool = False
    edited: bool = False
    """Since configure, in place. Each build must then show that it gave what a clean one gives."""


class MustStartOver(Exception):
    """A build after an edit in place could not show that."""


def _state(work: Path) -> _State:
    try:
        return _State(**json.loads((work / _STATE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return _State()


def _save(plan: Plan, state: _State) -> None:
    files.write_atomically(plan.work / _STATE, json.dumps(vars(state)).encode())


def _marks(folder: Path) -> Marks:
    """No write leaves a file's change time alone. Another hard link moves it too, so then the other time counts."""
    return {
        name: status.st_size + (status.st_mtime_ns if status.st_nlink > 1 else status.st_mtime_ns + status.st_ctime_ns)
        for name, status in (files.statuses(folder) if folder.is_dir() else ())
    }


def _seal(plan: Plan, source: Marks) -> str:
    others = [
        {n: m for n, m in _marks(plan.root / each).items() if not n.startswith(_RUNNERS_OWN)} for each in _WRITABLE
    ]
    folders = [sorted(parent for parent, _, _ in os.walk(plan.root / EARLY))]  # even an empty one would be installed
    return files.digest([source, others, folders])


def _stamp(plan: Plan, stage: Stage) -> Path:
    return plan.work / "stamps" / f"{stage}.json"


def _done(plan: Plan, stage: Stage) -> Inputs | None:
    result = staged_prefix(plan.work) if stage == "install" else plan.root / ("src" if stage == "patch" else "build")
    if not result.exists() or (stage != "install" and not work_root.belongs_to(plan.root, plan.work)):
        return None
    try:
        return dict(json.loads(_stamp(plan, stage).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def _write_stamp(plan: Plan, stage: Stage) -> None:
    files.write_atomically(_stamp(plan, stage), json.dumps(plan.inputs[stage], indent=1).encode())


def forget(plan: Plan, *stages: Stage) -> None:
    for stage in stages:
        _stamp(plan, stage).unlink(missing_ok=True)


def why_stale(plan: Plan, stage: Stage) -> list[str]:
    """Nothing, for a stage that is current. Here `install` means the staged install."""
    if (done := _done(plan, stage)) is None:
        return ["it has not run"]
    changes = differences(done, plan.inputs[stage])
    if changes or plan.is_isolated or stage in ("patch", "configure"):
        return changes
    return machine_files.changes(plan.home, read_of_the_machine(plan, stage))


def read_of_the_machine(plan: Plan, stage: Stage) -> dict[str, str]:
    record = plan.work / _MACHINE.format(stage)
    return dict(json.loads(record.read_bytes())) if record.exists() else {}


def note_read_of_the_machine(plan: Plan, stage: Stage, read: dict[str, str]) -> None:
    files.write_atomically(plan.work / _MACHINE.format(stage), json.dumps(read).encode())


def start_over_unless_sealed(plan: Plan, *, must_be_vouched: bool) -> None:
    """Before any stage goes on from an earlier one."""
    state = _state(plan.work)
    is_sound = not why_stale(plan, "configure") and (state.vouched or not must_be_vouched)
    is_outdated = _done(plan, "build") is not None and why_stale(plan, "build")
    if not is_sound or is_outdated or state.seal != _seal(plan, _marks(plan.root / "src")):
        forget(plan, "configure", "build")


def has_pristine_source(plan: Plan) -> bool:
    state = _state(plan.work)
    return state.pristine and not state.busy and state.source == _marks(plan.root / "src")


def differs_only_in_contents(plan: Plan) -> bool:
    """Whether the source is as it was laid out, and has the very files that the plan's has."""
    done = _done(plan, "patch")
    changes = changed_inputs(done, plan.inputs["patch"]) if done else {}
    return bool(changes) and all(name.startswith(CONTENTS) for name in changes) and has_pristine_source(plan)


def can_take_an_edit(plan: Plan, *, must_be_vouched: bool) -> bool:
    """Whether it is sealed, and was configured for this plan but for the contents of some files."""
    done, state = _done(plan, "configure"), _state(plan.work)
    changes = changed_inputs(done, plan.inputs["configure"]) if done else {}
    if not (changes and all(name.startswith(f"{CONTENTS} ") and name in plan.inputs["patch"] for name in changes)):
        return False
    is_trusted = state.shareable and not state.busy and (state.vouched or not must_be_vouched)
    return is_trusted and state.seal == _seal(plan, _marks(plan.root / "src"))


@contextmanager
def editing_in_place(plan: Plan) -> Iterator[None]:
    forget(plan, "patch", "configure", "build")
    state = _state(plan.work)
    state.edited = state.busy = True
    _save(plan, state)
    yield
    state.source, state.busy = _marks(plan.root / "src"), False
    state.seal = _seal(plan, state.source)
    _save(plan, state)
    _write_stamp(plan, "patch")
    _write_stamp(plan, "configure")


def was_edited_in_place(plan: Plan) -> bool:
    return _state(plan.work).edited


def seal_after_a_failure(plan: Plan) -> None:
    """So that mending a typing error costs no configure. The next build checks the tree all the same."""
    if (state := _state(plan.work)).edited:
        state.seal = _seal(plan, state.source)
        _save(plan, state)


@contextmanager
def replacing_source(plan: Plan) -> Iterator[Path]:
    forget(plan, "patch", "configure", "build")
    keep_changes_by_hand(work_root.owner(plan.root) or plan.work)
    if plan.root != plan.work:
        work_root.take_over(plan.root, plan.work)
    (plan.work / _STATE).unlink(missing_ok=True)
    yield plan.root / "src"
    kept_at = plan.project / "edits" / f"{plan.name}.kept"
    _save(plan, _State(str(plan.root / "src"), str(kept_at), _marks(plan.root / "src"), pristine=True))
    _write_stamp(plan, "patch")


def keep_changes_by_hand(work: Path) -> None:
    """Before the source goes. Editors and error messages lead people into that copy."""
    state = _state(work)
    if state.folder and work_root.belongs_to(Path(state.folder).parent, work):
        _keep_changes(state, _marks(Path(state.folder)))


def _keep_changes(state: _State, now: Marks) -> None:
    """After a kill, a new file is most likely the build's."""
    changed = [n for n, mark in now.items() if state.source.get(n) != mark and (n in state.source or not state.busy)]
    if changed and state.kept_at and Path(state.kept_at).parents[1].is_dir():
        names = (Path(f"{state.kept_at}{number or ''}") for number in count())
        kept = next(name for name in names if not os.path.lexists(name))
        kept.mkdir(0o700, parents=True)
        for name in changed:
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(Path(state.folder, name), kept / name, follow_symlinks=False)
        report.note(
            f"{first_few(sorted(changed))} changed in the build's copy of the source, and such a change is not built.\n"
            f"It is saved in {kept}; make it in your own folder, or in the one that `kiln edit` gives"
        )


@contextmanager
def _in_use(plan: Plan) -> Iterator[_State]:
    state, before = _state(plan.work), _marks(plan.root / "src")
    _keep_changes(state, before)
    state.pristine &= state.source == before
    state.source, state.busy = before, True
    _save(plan, state)
    try:
        yield state
    finally:
        state.source, state.busy = _marks(plan.root / "src"), False
        state.pristine &= state.source == before
        _save(plan, state)


@contextmanager
def running(plan: Plan, stage: Stage, *, takes_unsigned_files: bool = False) -> Iterator[None]:
    """Around configure, build and install."""
    forget(plan, *(_ORDER[_ORDER.index(stage) : -1] if stage != "install" else [stage]))
    with _in_use(plan) as state:
        before = state.source
        state.vouched &= not takes_unsigned_files
        if stage == "configure":
            note_read_of_the_machine(plan, "build", {})
            state.seal, state.edited = "", False
            for folder in (*_WRITABLE, "compilers"):
                files.remove_tree(plan.root / folder)
            state.shareable = all(is_shareable(each.work, each.key("install")) for each in plan.dependencies)
            state.vouched = all(is_vouched(each.work, each.key("install")) for each in plan.dependencies)
        yield
    if stage != "configure" and any(state.source.get(name) != mark for name, mark in before.items()):
        state.shareable = False  # the project's own changes cannot be told from a person's
    if stage == "install":  # no new seal: it may be run again only if it has changed nothing
        _mark_installed(plan, shareable=state.shareable, vouched=state.vouched)
        return
    state.seal = _seal(plan, state.source)
    _save(plan, state)
    _write_stamp(plan, stage)


@contextmanager
def spoiling(plan: Plan) -> Iterator[None]:
    """Around tests and shards. Whatever they leave behind breaks the seal."""
    with _in_use(plan):
        yield


@contextmanager
def lent_to_a_person(plan: Plan) -> Iterator[None]:
    """What is changed or built by hand must not pass for the plan's, even after a kill."""
    stamps = {path: path.read_bytes() for stage in _ORDER[1:] if (path := _stamp(plan, stage)).exists()}

    def look() -> tuple[str, Marks]:
        return _seal(plan, _marks(plan.root / "src")), _marks(plan.work / "stage")

    before = look()
    forget(plan, *_ORDER[1:])
    yield
    for path, content in stamps.items() if look() == before else ():
        files.write_atomically(path, content)


def drop_copies_of_dependencies(plan: Plan) -> None:
    """Of a member that is finished. Each would hold all those below it, and the next workspace makes them again."""
    if plan.dependencies and plan.root == plan.work and (plan.root / "deps").exists():
        files.remove_tree(leaving := plan.root / "deps.new")
        files.remove_tree((plan.root / "deps").rename(leaving))


def adopt(plan: Plan, install: Path, read: dict[str, str], *, vouched: bool) -> None:
    """Make a finished install from elsewhere the staged one."""
    forget(plan, "install")
    (plan.work / OUTDATED).unlink(missing_ok=True)
    files.remove_tree(staged_prefix(plan.work))
    staged_prefix(plan.work).parent.mkdir(exist_ok=True)
    install.rename(staged_prefix(plan.work))
    note_read_of_the_machine(plan, "install", read)
    _mark_installed(plan, shareable=True, vouched=vouched)


def _mark_installed(plan: Plan, *, shareable: bool, vouched: bool) -> None:
    for mark, holds in ((SHAREABLE, shareable), (_VOUCHED, vouched)):
        files.write_atomically(plan.work / mark, plan.key("install").encode() if holds else b"")
    _write_stamp(plan, "install")


def _holds(work: Path, mark: str, text: str) -> bool:
    return (work / mark).is_file() and (work / mark).read_text() == text


def is_shareable(work: Path, key: str) -> bool:
    """Whether the staged install is what a plain build of that key's inputs gives."""
    return _holds(work, SHAREABLE, key) and (work / "stamps/install.json").exists()


def is_vouched(work: Path, key: str) -> bool:
    """Whether the staged install owes nothing to an unsigned file from a cache."""
    return _holds(work, _VOUCHED, key) and (work / "stamps/install.json").exists()


def is_proven(plan: Plan, proof: str) -> bool:
    return _holds(plan.work, _PROVEN, proof)


def mark_proven(plan: Plan, proof: str) -> None:
    files.write_atomically(plan.work / _PROVEN, proof.encode())
