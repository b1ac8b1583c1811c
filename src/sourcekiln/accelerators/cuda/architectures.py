"""Reading `cuda-arch` in the spellings that people use."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sourcekiln.accelerators.cuda.cards import card_at
from sourcekiln.accelerators.cuda.driver import Card
from sourcekiln.accelerators.cuda.tables import tables
from sourcekiln.errors import UsageError, nearest
from sourcekiln.model.cuda import Architectures, capability_of

LONGEST = 4000
_ENDS = r"(?= ?\+ptx|[,; ]|$)"
_NUMBER = re.compile(
    rf"(?:arch=|code=)?(?:(compute)[_-]?|sm[_ -]?)?(\d{{1,2}}\.\d|\d{{2}}|1\d\d)([af]?)(-real|-virtual)?{_ENDS}", re.I
)
_WORD = re.compile(rf"[a-z-]+{_ENDS}", re.I)
_WITH_PTX = re.compile(r" ?\+ptx", re.I)
# A line pasted from CMake, a shell, Caffe's Makefile.config or nvidia-smi brings its name, quotes and comments.
_PASTED = re.compile(
    r"""^\s*(export |-d ?)?\w*cuda_?arch\w*(:string)?\s*:?=|#.*|\(\d\.?\d\)|["'\[\]\\\ufeff]"""
    r"|-?-(gencode|generate-code)=?|(-arch|--gpu-architecture)[= ]"
    r"|\bgpu \d+:|\(uuid: [^)]*\)|\b(name|compute_cap)\b|\bcompute capability\b",
    re.I,
)
# In nvcc's pair `compute_86,sm_86` the first is only the step on the way to the second.
_FIRST_OF_A_PAIR = re.compile(r"(?:arch=)?compute_\d+[af]?\s*,\s*(?=code=|sm_)(?:code=)?", re.I)


class Wanted(NamedTuple):
    architectures: Architectures
    card_names: dict[int, str]


class _Item(NamedTuple):
    """One entry of the list, and how many characters it took."""

    length: int
    machine_code: Sequence[str] = ()
    ptx: Sequence[int] = ()
    cards: Sequence[Card] = ()


def parse_architectures(text: str, own_cards: Sequence[Card] = (), buildable: Sequence[int] = ()) -> Wanted:
    """`native` means this machine's `own_cards`, and `all` what the toolkit has as `buildable`."""
    if len(text) > LONGEST:
        raise UsageError(f"cuda-arch is past the limit of {LONGEST} characters")
    rest = _FIRST_OF_A_PAIR.sub("", _PASTED.sub(" ", text))
    rest = " ".join(rest.replace("\n", " , ").split()).strip(",; ")
    if not rest:
        raise UsageError("cuda-arch is empty", "give a compute capability such as 8.6, or `native`")
    codes: list[str] = []
    ptx: list[int] = []
    names: dict[int, str] = {}
    while rest:
        item = _number(rest) or _word(rest, own_cards, buildable) or _card(rest, own_cards)
        if not item:
            raise _unreadable(rest, text)
        own = [*item.machine_code, *(str(card.capability) for card in item.cards)]
        codes += own
        ptx += item.ptx
        names |= {card.capability: card.name for card in item.cards}
        rest = rest[item.length :]
        if plus := _WITH_PTX.match(rest):
            ptx += [card.capability for card in item.cards] or map(capability_of, own[-1:])
            rest = rest[plus.end() :]
        rest = rest.lstrip(",; ")
    return Wanted(Architectures.of(codes, ptx), names)


def _number(text: str) -> _Item | None:
    if not (found := _NUMBER.match(text)):
        return None
    capability, letter = int(found[2].replace(".", "")), found[3].lower()
    if letter and capability < {"a": 90, "f": 100}[letter]:
        raise UsageError(f"there is no architecture {capability}{letter}", f"leave out the letter: {found[2]}")
    # PTX with a letter runs on no more cards than its machine code does.
    if not letter and (found[1] or (found[4] or "").lower() == "-virtual"):
        return _Item(found.end(), ptx=[capability])
    return _Item(found.end(), [f"{capability}{letter}"])


def _word(text: str, own_cards: Sequence[Card], buildable: Sequence[int]) -> _Item | None:
    word = found[0].lower() if (found := _WORD.match(text)) else ""
    if word == "native":
        if not own_cards:
            raise UsageError(
                "cuda-arch is `native`, but no NVIDIA card was found", "name the card that will run the build"
            )
        return _Item(len(word), cards=own_cards)
    if word in ("all", "all-major") and buildable:  # as nvcc and CMake mean them
        majors = [each for each in buildable if each % 10 == 0 or each == min(buildable)]
        return _Item(len(word), list(map(str, buildable if word == "all" else majors)), [max(majors)])
    if word in tables().generations:
        return _Item(len(word), list(map(str, tables().generations[word])))
    return None


def _card(text: str, own_cards: Sequence[Card]) -> _Item | None:
    """The driver knows its own cards, however new they are."""
    named = (card for card in own_cards if re.match(rf"{re.escape(card.name)}(?=\+ptx| ?[,;]|$)", text, re.I))
    card = next(named, None) or card_at(text)
    return _Item(len(card.name), cards=[card]) if card else None


def _unreadable(rest: str, text: str) -> UsageError:
    entry = re.split(r"[,;]", rest)[0].strip()
    close = nearest(entry, ["native", "all-major", *tables().generations])
    return UsageError(
        f"cannot read {entry!r} in cuda-arch {text!r}",
        (f"did you mean {close!r}? Otherwise " if close else "")
        + "write it like 8.6, sm_86, 8.6+PTX, native or RTX 3090. "
        "`nvidia-smi --query-gpu=compute_cap --format=csv` prints a card's number",
    )
