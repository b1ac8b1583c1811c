"""Errors that a person can act on: a cause and, where there is one, a remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sourcekiln.redaction import masked


class KilnError(Exception):
    """A failure that is not a bug in sourcekiln. Front ends print it without a traceback."""

    exit_status = 1
    result: object = None
    """What the task found, where it has a result and has failed all the same."""

    def __init__(self, message: str, remedy: str = "") -> None:
        self.message = masked(message)
        self.remedy = masked(remedy)
        super().__init__(self.message)

    def render(self) -> str:
        sections = [("error: ", self.message), ("help:  ", self.remedy)]
        return "\n".join(label + text.replace("\n", "\n       ") for label, text in sections if text)


class UsageError(KilnError):
    """Wrong arguments or settings."""

    exit_status = 2


class WrongToolkit(UsageError):
    """A recipe's objection to a release of its device's toolkit. Other releases are then tried."""


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Whatever is wrong in a recipe is its author's to mend, and needs only its line."""
    try:
        yield
    except KilnError:
        raise
    except Exception as error:
        from traceback import extract_tb

        frames = extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parent)]
        place = next(
            (f" at {each.filename}, line {each.lineno}" for each in theirs if "contextlib" not in each.filename), ""
        )
        raise KilnError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def nearest(name: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def unknown_name(kind: str, name: str, choices: Iterable[str], where: str = "") -> UsageError:
    """The error for a typo. It suggests the nearest right name, or else lists them."""
    known = sorted(choices)
    match = nearest(name, known)
    listing = f"choose from: {', '.join(known)}" if known else "there are none"
    return UsageError(
        f"unknown {kind} {name!r}" + (f" in {where}" if where else ""), f"did you mean {match!r}?" if match else listing
    )


def first_few(names: Iterable[str], limit: int = 5) -> str:
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
