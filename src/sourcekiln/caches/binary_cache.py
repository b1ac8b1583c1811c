"""Finished installs by their key, in a folder that a team shares."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from sourcekiln import files, report, work_tree
from sourcekiln.caches import other_trees
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.manifest import Manifest, damaged_files, manifest_path, read_manifest, read_manifest_file
from sourcekiln.model.workspace import staged_prefix
from sourcekiln.plan import Inputs, Plan, differences, summarise
from sourcekiln.planning.inputs import ENGINE_REVISION
from sourcekiln.planning.session import Session
from sourcekiln.proof.confidential import require_shareable
from sourcekiln.store.shared_folder import shared_folder
from sourcekiln.store.signatures import ENDING, TrustedKeys, sign, signature_of

_RECENT, _MOST_RECENT = ".recent/{}.json", 30


def open_cache(session: Session) -> "BinaryCache | None":
    location = session.options.get("binary_cache")
    is_far = location and "://" in location and not location.startswith("file:")
    return BinaryCache(session, location) if location and not (is_far and session.store.network == "off") else None


class BinaryCache:
    """A cache that fails is mentioned, and the build goes on without it."""

    def __init__(self, session: Session, location: str) -> None:
        self._session = session
        self._folder = session.memory.shared_folders.setdefault(location, shared_folder(location))
        self._asked = session.memory.asked_of_the_cache
        self._key, trusted = session.options.get("signing_key"), session.options.get("trusted_keys")
        self._trusted = TrustedKeys(trusted) if trusted else None
        if self._key and not trusted:
            raise UsageError(
                "a machine that signs cache entries must not build on unsigned ones",
                "set trusted-keys too, to a file that holds the signing key's .pub line",
            )

    def restore(self, plan: Plan) -> bool:
        """Make an entry the staged install. Returns whether there was a whole one."""
        from sourcekiln.store.archive import unpack

        entry, started = _entry(plan.target.plain_name, plan.key("install")), time.monotonic()
        if self._asked.get(entry) is False:
            return False
        self._asked[entry] = False
        with self._session.store.scratch() as scratch:
            try:
                if not self._folder.get(entry, archive := scratch / "entry"):
                    return False
                if self._trusted:
                    self._folder.get(entry + ENDING, signature_of(archive))
                    self._trusted.require_signed(archive)
                other_trees.adopt(plan, partial(unpack, archive), vouched=bool(self._trusted))
            except UsageError:
                raise
            except KilnError as error:
                report.note(f"{plan.name} is not taken from the binary cache {self._folder.name}: {error.message}")
                self._session.memory.misses_explained.add(plan.name)
                return False
        self._asked[entry] = True
        other_trees.announce(plan, "binary cache", started)
        return True

    def explain_miss(self, plan: Plan) -> None:
        if plan.name in self._session.memory.misses_explained:
            return
        self._session.memory.misses_explained.add(plan.name)
        each = [differences(inputs, plan.inputs["install"]) for inputs in self._recent(plan.target.plain_name)]
        if nearest := min(filter(None, each), key=len, default=None):
            shown = summarise([repr(change)[1:-1][:300] for change in nearest])  # anyone may have written them
            report.note(f"{plan.name} is not in the binary cache; the nearest entry differs in:\n{shown}")

    def _recent(self, target: str) -> list[Inputs]:
        """The inputs of the newest entries. A web server cannot list them, so a file does."""
        with self._session.store.scratch() as scratch, suppress(KilnError, msgspec.DecodeError):
            if self._folder.get(_RECENT.format(target), scratch / "recent"):
                listed = msgspec.json.decode((scratch / "recent").read_bytes(), type=list[Inputs])
                return [each for each in listed if each.get("engine") == ENGINE_REVISION]  # older ones withheld nothing
        return []

    def is_proven(self, plan: Plan) -> bool:
        return work_tree.is_proven(plan, self._proof(plan))

    def _proof(self, plan: Plan) -> str:
        return files.digest([plan.key("install"), str(plan.prefix), self._folder.name])

    def prove_and_keep(self, plan: Plan) -> None:
        """What came from the cache must pass here too, and nothing enters it unproven."""
        from sourcekiln.proof.install_checks import check_install, failure_of

        for member in plan.stack():
            manifest = read_manifest_file(manifest_path(plan.prefix, member.recipe.name))
            checks = check_install(plan.prefix, manifest, None, require_device=False, session=self._session)
            if failure := failure_of(member.name, checks):
                raise failure
            report.say(f"{member.name}: no smoke check failed")
            self.keep(member.work, manifest)
        work_tree.mark_proven(plan, self._proof(plan))

    def keep(self, work: Path, proven: Manifest) -> None:
        """Store the staged install that has just passed its checks. An entry that was refused is replaced."""
        from sourcekiln.store.packing import pack_files

        entry, staged = _entry(proven.target, proven.key), staged_prefix(work)
        could_not_sign = self._trusted and not self._key
        if self._asked.get(entry) or self._session.options.get("cache_read_only") or could_not_sign:
            return
        try:
            if entry in self._asked or not self._folder.holds(entry):
                manifest = _shareable(work, proven)
                require_shareable(manifest)
                if self._key and not work_tree.is_vouched(work, proven.key):
                    raise KilnError(
                        "it may owe something to an unsigned entry; `kiln clean uninstall install` builds it"
                    )
                with self._session.store.scratch() as scratch:
                    names = [*manifest.files, manifest_path(Path(), manifest.recipe).as_posix()]
                    pack_files(staged, names, scratch / "entry", "prefix", "zstd")
                    if self._key:
                        self._folder.put(sign(scratch / "entry", self._key), entry + ENDING)
                    self._folder.put(scratch / "entry", entry)
                    recent = [proven.inputs, *(each for each in self._recent(proven.target) if each != proven.inputs)]
                    (scratch / "recent").write_bytes(msgspec.json.encode(recent[:_MOST_RECENT]))
                    self._folder.put(scratch / "recent", _RECENT.format(proven.target))
                report.say(f"{proven.target}: stored in the binary cache")
        except UsageError:
            raise
        except KilnError as error:
            report.note(f"{proven.target} is not stored in the binary cache {self._folder.name}: {error.message}")
        self._asked[entry] = True


def _shareable(work: Path, proven: Manifest) -> Manifest:
    staged = staged_prefix(work)
    manifest = read_manifest(staged, proven.recipe) if work_tree.is_shareable(work, proven.key) else None
    if not manifest or not proven.files.items() <= manifest.files.items() or damaged_files(staged, manifest):
        raise KilnError("its work tree is gone, or its source was changed during the build")
    return manifest


def _entry(target: str, key: str) -> str:
    return f"{target}/{key}.tar.zst"
