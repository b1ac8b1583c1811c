"""Fetching commits, and writing them out byte for byte."""

import os
import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from sourcekiln import files, process, report
from sourcekiln.errors import KilnError
from sourcekiln.store.blobs import Store

_SETTINGS = ("core.autocrlf=false", f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0")
_NO_CONVERSION = "* -text -eol -filter -ident -working-tree-encoding !merge\n"
# A hook that runs sourcekiln has these set to its own repository.
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_SUBMODULE_MODE = "160000"
_DEEPEST_SUBMODULE = 8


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
        return None if result.returncode else os.fsdecode(result.stdout).strip("\n")


def _is_local(url: str) -> bool:
    return url.startswith("file://") or not re.match(r"[^/\\]{2,}:", url)


class Clone(Git):
    """A private repository that fetches from one URL."""

    def __init__(self, store: Store, url: str, folder: Path) -> None:
        super().__init__(folder)
        self._store = store
        is_path = _is_local(url) and not url.startswith("file://")
        self.url = str(store.project / Path(url).expanduser()) if is_path else url
        # The user's `insteadOf` rules may turn a host into a folder.
        if not _is_local(self.run("ls-remote", "--get-url", "--", self.url)):
            try:
                store.require_network(registry=any(url.startswith(mirror) for mirror in store.mirrors))
            except KilnError as refusal:
                raise KilnError(f"git repository {report.without_secrets(url)}: {refusal.message}") from None

    def commit_of(self, rev: str) -> str | None:
        return self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{rev}^{{commit}}")

    def fetch(self, *refspecs: str) -> None:
        self.run("fetch", "--quiet", "--no-tags", "--prune", "--", self.url, *refspecs)

    def fetch_commit(self, rev: str) -> str:
        """Fetch one commit, without its history where the server allows that."""
        if (
            self.attempt("fetch", "--quiet", "--no-tags", "--depth=1", "--", self.url, f"+{rev}:refs/kiln/rev")
            is not None
        ):
            commit = self.commit_of("refs/kiln/rev")
        else:  # a short hash, or a server that gives out only what its refs name
            self.fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            commit = self.commit_of(rev)
        if not commit:
            raise KilnError(f"{report.without_secrets(self.url)} has no commit, tag or branch {rev!r}")
        return commit

    def export(self, commit: str, folder: Path, only: Collection[str] | None = None, depth: int = 0) -> None:
        """Write a commit's files, and its submodules' files, into a folder."""
        folder.mkdir(parents=True, exist_ok=True)
        entries = [line.split("\t", 1) for line in self.run("ls-tree", "-r", "-z", commit).split("\0") if line]
        wanted = {path: about.split() for about, path in entries if only is None or path in only}
        self.run("read-tree", commit, tree=folder)
        self.run("checkout-index", "--force", "-z", "--stdin", tree=folder, given=os.fsencode("\0".join(wanted)))
        for path, (mode, _, object_name) in wanted.items():
            if mode == _SUBMODULE_MODE:
                if depth == _DEEPEST_SUBMODULE:
                    raise KilnError(f"submodules nest more than {_DEEPEST_SUBMODULE} deep at {path}")
                with self._store.scratch() as scratch:
                    submodule = Clone(self._store, self._submodule_url(commit, path), scratch)
                    submodule.export(submodule.fetch_commit(object_name), folder / path, depth=depth + 1)

    def _submodule_url(self, commit: str, path: str) -> str:
        listing = self.attempt("config", "--blob", f"{commit}:.gitmodules", "--list", "-z") or ""
        settings = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
        names = [
            key.removesuffix(".path") for key, value in settings.items() if key.endswith(".path") and value == path
        ]
        url = settings.get(f"{names[0]}.url") if names else None
        if not url:
            raise KilnError(f"the submodule {path} has no URL in .gitmodules")
        if url.startswith(("./", "../")):
            host = re.match(r"\w+://[^/]*|[^/]*:|", self.url)
            assert host
            return host[0] + posixpath.normpath(posixpath.join(self.url[host.end() :], url))
        if _is_local(url) and not _is_local(self.url):
            raise KilnError(f"the submodule {path} of a remote repository names a folder on this machine")
        return url
