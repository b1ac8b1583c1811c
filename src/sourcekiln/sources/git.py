"""Fetching commits, and writing them out byte for byte."""

import math
import os
import posixpath
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from sourcekiln import files, process, report
from sourcekiln.errors import KilnError, first_few
from sourcekiln.redaction import escaped_url, public_url, without_secrets
from sourcekiln.sources.lfs import pointers_in
from sourcekiln.store import stall
from sourcekiln.store.blobs import Store, is_remote

_SETTINGS = ("core.autocrlf=false", f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0")
_NO_CONVERSION = "* -text -eol -filter -ident -working-tree-encoding !merge\n"
# A hook that runs sourcekiln has these set to its own repository.
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_SUBMODULE_MODE = "160000"
_DEEPEST_SUBMODULE = 8
_LONGEST_FETCH = 6 * 3600
"""Ends a server that reports progress for ever."""
_PROGRESS = re.compile(r"(remote: )?(\w+ (objects|deltas)|Total \d|Checking connectivity)")
_TIMED_OUT = re.compile(r"(?i)too slow|timed out|timeout was reached")


class _Refused(KilnError):
    pass


class Git:
    """A private repository, which ignores any checkout around it."""

    def __init__(self, folder: Path, environment: dict[str, str] | None = None) -> None:
        self.folder = folder
        inherited = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
        self._environment = inherited | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"} | (environment or {})
        if not (folder / "info/attributes").exists():
            process.output(["git", "init", "--quiet", "--bare", "--template=", folder], env=self._environment)
            files.write_atomically(folder / "info/attributes", _NO_CONVERSION.encode())

    def _command(self, arguments: tuple[str, ...], tree: Path | None) -> list[str]:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        work_tree = [f"--work-tree={tree}"] if tree else []
        return ["git", f"--git-dir={self.folder}", *work_tree, *settings, *arguments]

    def run(self, *arguments: str, tree: Path | None = None, given: bytes = b"") -> str:
        command = self._command(arguments, tree)
        return process.output(command, cwd=tree or self.folder, env=self._environment, given=given).strip("\n")

    def attempt(self, *arguments: str, tree: Path | None = None) -> str | None:
        """The output, or None where git says no."""
        result = process.capture(self._command(arguments, tree), cwd=tree or self.folder, env=self._environment)
        return None if result.returncode else files.text_of(result.stdout).strip("\n")


def _is_local(url: str) -> bool:
    return url.startswith("file://") or not re.match(r"[^/\\]{2,}:", url)


class Clone(Git):
    """A private repository that fetches from one URL."""

    def __init__(self, store: Store, url: str, folder: Path, *, lfs: bool = False) -> None:
        super().__init__(folder, {"GIT_LFS_FORCE_PROGRESS": "1"})
        self._lfs = lfs
        self._store = store
        self.repository = url
        is_path = _is_local(url) and not url.startswith("file://")
        self.url = str(store.project / os.path.expanduser(url)) if is_path else url  # noqa: PTH111
        # The user's `insteadOf` rules may turn a host into a folder.
        if not _is_local(self._ask("ls-remote", "--get-url")):
            try:
                store.require_network(registry=store.is_mirrored(url))
            except KilnError as refusal:
                raise KilnError(f"git repository {public_url(url)}: {refusal.message}") from None

    def commit_of(self, rev: str) -> str | None:
        return self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{rev}^{{commit}}")

    def _ask(self, *command: str, about: Sequence[str] = ()) -> str:
        """Run a command that talks to the repository."""
        pace = (
            f"http.lowSpeedLimit={math.ceil(stall.FEWEST_BYTES / stall.SECONDS)}",
            f"http.lowSpeedTime={math.ceil(stall.SECONDS)}",
            "fetch.unpackLimit=1",  # git reports the bytes that arrive only for a pack that it keeps
        )
        url = escaped_url(self.url) if is_remote(self.url) else self.url
        arguments = (*(word for setting in pace for word in ("-c", setting)), *command, "--", url, *about)
        where = f"git repository {public_url(self.url)}"
        try:
            result = process.capture(
                self._command(arguments, None),
                cwd=self.folder,
                env=self._environment,
                timeout=_LONGEST_FETCH,
                silence=2 * stall.SECONDS,  # git is also silent while it checks what came
            )
        except process.TookTooLong as error:
            process.raise_if_stopped()
            raise stall.Stalled(f"{where} stalled: {error.message}") from None
        if not result.returncode:
            return files.text_of(result.stdout).strip("\n")
        said = without_secrets(result.stderr.decode(errors="replace"), self.url).splitlines()
        cause = "\n".join([line for line in said if line.strip() and not _PROGRESS.match(line)][-8:])
        if _TIMED_OUT.search(cause):
            raise stall.Stalled(f"{where} stalled: {cause}")
        raise _Refused(f"git failed on {public_url(self.url)}: {cause}")

    def list_refs(self, *patterns: str) -> list[tuple[str, str]]:
        """Each one's commit and name. A symbolic ref is listed a second time, with `ref: TARGET` for its commit."""
        lines = self._ask("ls-remote", "--symref", about=patterns).splitlines()
        return [line.partition("\t")[::2] for line in lines]

    def fetch(self, *refspecs: str) -> None:
        self._ask("fetch", "--progress", "--no-tags", "--prune", about=refspecs)

    def fetch_commit(self, rev: str) -> str:
        """Fetch one commit, without its history where the server allows that."""
        try:
            self._ask("fetch", "--progress", "--no-tags", "--depth=1", about=[f"+{rev}:refs/kiln/rev"])
            commit = self.commit_of("refs/kiln/rev")
        except _Refused:  # a short hash, or a server that gives out only what its refs name
            self.fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            commit = self.commit_of(rev)
        if not commit:
            raise KilnError(f"{public_url(self.url)} has no commit, tag or branch {rev!r}")
        return commit

    def export(self, commit: str, folder: Path, only: Collection[str] | None = None, depth: int = 0) -> None:
        """Write a commit's files, and its submodules' files, into a folder."""
        folder.mkdir(parents=True, exist_ok=True)
        entries = [line.split("\t", 1) for line in self.run("ls-tree", "-r", "-z", commit).split("\0") if line]
        wanted = {path: about.split() for about, path in entries if only is None or path in only}
        self.run("read-tree", commit, tree=folder)
        self.run("checkout-index", "--force", "-z", "--stdin", tree=folder, given=files.bytes_of("\0".join(wanted)))
        if self._lfs and (pointers := pointers_in(folder)):
            self._take_large_files(commit, folder, pointers)
        for path, (mode, _, object_name) in wanted.items():
            if mode == _SUBMODULE_MODE:
                if depth == _DEEPEST_SUBMODULE:
                    raise KilnError(f"submodules nest more than {_DEEPEST_SUBMODULE} deep at {path}")
                settings = self._submodule_settings(commit, path)
                if settings.get("update") == "none":  # git's recursive clone skips it too
                    continue
                if not (url := self._submodule_url(settings.get("url"), path)):
                    report.note(f"the submodule {path} has no URL in .gitmodules, so it is left out")
                    continue
                with self._store.scratch() as scratch:
                    submodule = Clone(self._store, url, scratch, lfs=self._lfs)
                    submodule.export(submodule.fetch_commit(object_name), folder / path, depth=depth + 1)

    def _take_large_files(self, commit: str, folder: Path, pointers: dict[str, str]) -> None:
        if not any(b"filter=lfs" in file.read_bytes() for file in folder.rglob(".gitattributes") if file.is_file()):
            return
        remedy = "if the build needs none of them, add lfs = false to the source"
        held = f"{public_url(self.url)} keeps {first_few(sorted(pointers))} in Git LFS"
        if self.attempt("lfs", "version") is None:
            raise KilnError(f"{held}, and git-lfs is not installed", f"install it; {remedy}")
        if server := self.attempt("config", "--blob", f"{commit}:.lfsconfig", "lfs.url"):
            self._store.require_network(registry=self._store.is_mirrored(server))
        self.run("update-ref", "--no-deref", "HEAD", commit)
        url = Path(self.url).as_uri() if Path(self.url).is_absolute() else escaped_url(self.url)
        settings = ("-c", f"remote.origin.url={url}", "-c", "lfs.storage=lfs")
        fetching = self._command((*settings, "lfs", "fetch", "--exclude=", "--include=", "origin", commit), None)
        result = process.capture(
            fetching, cwd=self.folder, env=self._environment, timeout=_LONGEST_FETCH, silence=2 * stall.SECONDS
        )
        for name, sha256 in pointers.items():
            stored = self.folder / "lfs/objects" / sha256[:2] / sha256[2:4] / sha256
            if not stored.is_file() or files.sha256_of(stored) != sha256:
                said = without_secrets(process.last_words(result, 3), self.url)
                raise KilnError(f"{held}, and {name} could not be fetched: {said}", remedy)
            shutil.copyfile(stored, folder / name)

    def _submodule_settings(self, commit: str, path: str) -> dict[str, str]:
        listing = self.attempt("config", "--blob", f"{commit}:.gitmodules", "--list", "-z") or ""
        settings = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
        names = (key.removesuffix("path") for key, value in settings.items() if key.endswith(".path") and value == path)
        name = next(names, None)
        return {key: settings[name + key] for key in ("url", "update") if name and name + key in settings}

    def _submodule_url(self, url: str | None, path: str) -> str | None:
        if not url:
            return None
        if url.startswith(("./", "../")):
            ours = escaped_url(self.url)
            host = re.match(r"\w+://[^/]*|[^/]*:|", ours)
            assert host
            return host[0] + posixpath.normpath(posixpath.join(ours[host.end() :], url))
        if _is_local(url) and not _is_local(self.url):
            raise KilnError(f"the submodule {path} of a remote repository names a folder on this machine")
        return url


def default_branch(store: Store, url: str) -> str:
    with store.scratch() as scratch:
        listing = Clone(store, url, scratch).list_refs("HEAD")
    for target, name in listing:
        if name == "HEAD" and target.startswith("ref: refs/heads/"):
            return target.removeprefix("ref: refs/heads/")
    raise KilnError(f"{public_url(url)} has no default branch", "name a tag, branch or commit as `rev`")
