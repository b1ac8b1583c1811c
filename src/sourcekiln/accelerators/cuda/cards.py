"""The compute capability of a card, from its name as people and nvidia-smi write it."""

import re

from sourcekiln.accelerators.cuda.driver import Card
from sourcekiln.accelerators.cuda.tables import tables
from sourcekiln.errors import UsageError
from sourcekiln.model.cuda import dotted

_GAP = r"[ ()_/-]"
_WORD_ENDS = r"(?![a-z0-9.])\)?"
_NUMBER_ENDS = r"(?!(?<=\d)\d)"


def _pattern(written: str) -> str:
    return f"(?:{written.replace(' ', f'{_GAP}*')})"


def _generation_names(capability: int) -> str:
    firsts = {name: built[0] for name, built in tables().generations.items()}
    own = max((first for first in firsts.values() if first <= capability), default=min(firsts.values()))
    return "|".join(name for name, first in firsts.items() if first == own)


def card_at(text: str) -> Card | None:
    """The card that a text begins with. Its name is all of the text that belongs to it."""
    names, lower = tables().cards, text.lower()
    before = f"(?:{_pattern(names.before)}{_GAP}*)*"
    found: dict[int, re.Match[str]] = {}
    for number, models in names.models.items():
        after = _pattern(f"{names.after}|{_generation_names(int(number))}")
        for model in models:
            pattern = rf"{before}(?P<model>{_pattern(model)})(?:{_NUMBER_ENDS}{_GAP}*{after})*{_WORD_ENDS}"
            match = re.match(pattern, lower)
            if match and (int(number) not in found or _rank(match) > _rank(found[int(number)])):
                found[int(number)] = match
    best = max(map(_rank, found.values()), default=None)
    cards = [Card(text[: match.end()], number) for number, match in found.items() if _rank(match) == best]
    if len(cards) > 1:
        choices = " or ".join(dotted(card.capability) for card in cards)
        raise UsageError(
            f"{cards[0].name} is ambiguous: it was sold with compute capability {choices}",
            "give the number; `nvidia-smi --query-gpu=compute_cap --format=csv` prints it",
        )
    return cards[0] if cards else None


def _rank(match: re.Match[str]) -> tuple[int, int]:
    return match.end(), len(match["model"])
