"""Reading and writing unified diffs."""

import codecs
import difflib
import email
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

from sourcekiln import report
from sourcekiln.errors import KilnError
from sourcekiln.store.tree import encoded, list_folder

LARGEST_PATCH = 100 * 10**6
_NO_NEWLINE = "\\ No newline at end of file\n"
_HEADER = re.compile(r"(?m)^(?:(?:diff|index|old|new|deleted|rename|copy|similarity) .*|--- .*\n\+\+\+ .*(?=\n@@ ))")


class Hunk(NamedTuple):
    old_start: int
    new_start: int
    """Both count from 0."""
    lines: list[tuple[str, str]]
    """A sign (space, minus or plus) and a line with its ending."""

    def reversed(self) -> "Hunk":
        opposite = {"+": "-", "-": "+", " ": " "}
        return Hunk(self.new_start, self.old_start, [(opposite[sign], line) for sign, line in self.lines])


class FileChange(NamedTuple):
    old: str | None
    new: str | None
    """The names as the patch has them, with any `a/` and `b/`. None for a file that is added or removed."""
    hunks: list[Hunk]
    executable: bool | None = None
    moves: bool = False
    copies: bool = False

    def reversed(self) -> "FileChange":
        return self._replace(old=self.new, new=self.old, hunks=[hunk.reversed() for hunk in self.hunks])


def decoded(content: bytes) -> str:
    """Sources come in any encoding, and must leave as the same bytes."""
    return content.decode("utf-8", "surrogateescape")


def split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def read_patch(path: Path) -> list[FileChange]:
    if path.stat().st_size > LARGEST_PATCH:
        raise KilnError(f"{path} is past the limit of {report.size(LARGEST_PATCH)} for a patch")
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if re.search(rb"(?im)^Content-Transfer-Encoding: (quoted-printable|base64)", content):
        bodies = [part.get_payload(decode=True) for part in email.message_from_bytes(content).walk()]
        content = b"\n".join(body for body in bodies if isinstance(body, bytes))
    text = decoded(content)
    if re.search(r"(?m)^(\+\+\+|diff --git) .*\r$", text):  # a header's CR is the editor's, not the source's
        text = text.replace("\r\n", "\n")
    # A copy from a terminal pads its lines.
    text = _HEADER.sub(lambda header: "\n".join(line.rstrip(" ") for line in header[0].split("\n")), text)
    try:
        # Editors drop the last newline, and blank context lines at the end.
        changes = [_file_change(path, patched) for patched in PatchSet(text + "\n" * 4)]
    except UnidiffParseError as error:
        raise KilnError(f"{path} is a damaged diff: {str(error).strip()}") from None
    changes = [change for change in changes if change.hunks or change.moves or change.copies or _is_bare(change)]
    if not changes:
        raise KilnError(f"{path} holds no unified diff in UTF-8", "make one with `git diff --output=FILE` or `diff -u`")
    return changes


def _is_bare(change: FileChange) -> bool:
    return change.executable is not None or not (change.old and change.new)


def _name(header: str, timestamp: str | None) -> str | None:
    # A mailer turns the tab before the time into spaces. `diff -N` gives a missing file the year 1970.
    name, time = re.fullmatch(r"(.*?)( +\d{4}-\d\d-\d\d \d.*)?\s*", header).groups()  # type: ignore[union-attr]
    if name == "/dev/null" or (timestamp or time or "").strip().startswith(("1970-01-01 ", "1969-12-31 ")):
        return None
    if name.startswith('"'):
        return decoded(codecs.escape_decode(encoded(name[1:-1]))[0])
    return name.replace("\\", "/")


def _file_change(path: Path, patched: PatchedFile) -> FileChange:
    if patched.is_binary_file or patched.is_symlink or patched.is_submodule:
        raise KilnError(
            f"{path} changes {patched.path}, which is not a text file",
            "a pull request can carry binary files, links and submodules",
        )
    hunks = []
    for hunk in patched:
        lines: list[tuple[str, str]] = []
        for line in hunk:
            if line.line_type == "\\":
                lines[-1] = lines[-1][0], lines[-1][1].removesuffix("\n")
            elif line.line_type:
                lines.append((line.line_type, line.value))
        # An empty range names the line before it.
        starts = hunk.source_start - bool(hunk.source_length), hunk.target_start - bool(hunk.target_length)
        hunks.append(Hunk(*starts, lines))
    header = str(patched.patch_info or "")
    return FileChange(
        _name(patched.source_file, patched.source_timestamp),
        _name(patched.target_file, patched.target_timestamp),
        hunks,
        executable=patched.target_mode == "100755" if patched.target_mode != patched.source_mode else None,
        moves="\nrename from " in header,
        copies="\ncopy from " in header,
    )


def diff_trees(old_root: Path, new_root: Path) -> str:
    """A diff in git's format."""
    old, new = list_folder(old_root), list_folder(new_root)
    sections: list[str] = []
    for path in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        kinds = [listing[path][0] if path in listing else None for listing in (old, new)]
        contents = [
            (root / path).read_bytes() if kind in ("file", "exec") else b""
            for root, kind in zip((old_root, new_root), kinds, strict=True)
        ]
        if "link" in kinds or any(b"\0" in content for content in contents):
            raise KilnError(f"a patch cannot hold the change to {path}, which is not a text file")
        sections.extend(_diff_file(path, kinds[0], kinds[1], *map(decoded, contents)))
    return "".join(sections)


def _diff_file(path: str, old_kind: str | None, new_kind: str | None, old: str, new: str) -> Iterator[str]:
    modes = {"file": "100644", "exec": "100755"}
    yield f"diff --git a/{path} b/{path}\n"
    if old_kind and new_kind and old_kind != new_kind:
        yield f"old mode {modes[old_kind]}\nnew mode {modes[new_kind]}\n"
    elif new_kind and not old_kind:
        yield f"new file mode {modes[new_kind]}\n"
    elif old_kind and not new_kind:
        yield f"deleted file mode {modes[old_kind]}\n"
    names = f"a/{path}" if old_kind else "/dev/null", f"b/{path}" if new_kind else "/dev/null"
    for line in difflib.unified_diff(split_lines(old), split_lines(new), *names):
        yield line if line.endswith("\n") else f"{line}\n{_NO_NEWLINE}"
