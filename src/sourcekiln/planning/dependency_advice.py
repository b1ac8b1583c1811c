"""Advice for a dependency. Most flags reach only the target that was named, so it must be told in settings."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from sourcekiln.errors import KilnError

_FLAG = r"(?:(?:pass|use|add) )?(?<![\w`-])(?:--version (\d[\w.]*\w)|-o ([\w-]+)=([\w,+-]+)|-D ?(\w+)=([\w.+-]*\w))"


@contextmanager
def advising_for(recipe: str | None) -> Iterator[None]:
    """None is for the target that was named."""

    def as_setting(flag: re.Match[str]) -> str:
        version, option, value, define, text = flag.groups()
        key = "version" if version else f"options.{option}" if option else f"defines.{define}"
        return f"write {key} = {json.dumps(version or value or text)} under [recipes.{recipe}] in kiln.toml"

    try:
        yield
    except KilnError as error:
        if recipe:
            error.remedy = re.sub(_FLAG, as_setting, error.remedy)
        raise
