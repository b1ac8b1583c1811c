"""What the built-in recipes share when `kiln import` hands them a cmake line."""

import re
from collections.abc import Collection

from sourcekiln import Draft, is_on
from sourcekiln.recipes.switches import is_feature

_CMAKES_OWN = (
    r"BUILD_SHARED_LIBS|CMAKE_(POSITION_INDEPENDENT_CODE|INTERPROCEDURAL_OPTIMIZATION)"
    r"|CMAKE_(C|CXX|CUDA|EXE_LINKER|SHARED_LINKER|MODULE_LINKER)_FLAGS(_[A-Z]+)?|CMAKE_(C|CXX|CUDA)_STANDARD"
)


def adapt_python(draft: Draft, switches: str, places: str) -> None:
    """Both are patterns: for the definitions that turn the bindings on, and for those that say where Python is."""
    said = [name for name in draft.named(switches) if name in draft.defines]
    if said and not any(map(draft.turns_on, said)):
        draft.python = None
    elif said or draft.named(places):
        programs = [draft.line[name] for name in draft.named(places) if name.endswith("_EXECUTABLE")]
        draft.python = draft.python or next(iter(programs), "")
    for name in (*said, *draft.named(places)):
        if draft.python is not None:
            draft.take(name, "--python")
        elif name in said:
            draft.take(name, "no --python")
        else:
            draft.drop(name, "the line turns the Python bindings off")


def keep_only(draft: Draft, project: str, known: Collection[str]) -> None:
    """Configure refuses a definition that the project never reads, and a feature that it cannot give."""
    for name, value in list(draft.defines.items()):
        if name in known or re.fullmatch(_CMAKES_OWN, name):
            continue
        if is_feature(name) and not is_on(value):
            draft.drop(name, f"it is off here anyway, or this version of {project} has no such switch")
        else:
            draft.drop(
                name, f"it is not known to work with this version of {project} here; to try it, add it to `defines`"
            )
