"""Searching many texts and Records at once, and noting what their secrets look like."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import msgspec

from tracekeep.control_codes import TERMINAL_CODE
from tracekeep.secrets.detection import Finding, byte_spans, find, named_values
from tracekeep.secrets.masking import find_in_record

# A text, or the bytes of a Record or of other JSON.
Document = str | bytes

COLOURS = re.compile(rf"(?:\x1b|\\+u001b){TERMINAL_CODE}")
# A shorter value turns up by chance, inside other words and in base64.
SHORTEST_UNIQUE = 8
# So that no match runs from one string into the next. Some rules read on for several lines.
_BETWEEN = b"\n" * 16 + b"\x7f\n"
_SHORTEST_TOKEN, _LONG, _TAIL = 12, 200, 16
_HOLDING_TEXT = (str, dict, list)
_MOST_REMEMBERED = 200_000
_LAST_WORD = re.compile(r"[\W_]*([^\W_]{0,32})").match  # Of a text that is read backwards.
_LONGEST_WORD, _LONGEST_NUMBER = 14, 11
_RUNS = re.compile(r"[A-Za-z0-9+/=_-]{16,128}").findall

# The hashes of long strings that hold nothing. Most stand in a Record and again in an Item.
_clean: set[int] = set()


class FoundValue(NamedTuple):
    """A value that a rule took for a credential."""

    value: str
    rule: str
    # For a value that is too common to be a secret everywhere: the word that stood before it.
    lead: str | None = None


def suspects(documents: Sequence[Document]) -> list[int]:
    """The indexes of those that are worth searching by themselves, told by one scan of all."""
    strings = [_strings(each) if isinstance(each, bytes) else [each] for each in documents]
    new = [
        string
        for string in dict.fromkeys(chain.from_iterable(filter(None, strings)))
        if hash(string) not in _clean
    ]
    encoded = [string.encode(errors="replace") for string in new]
    hits: set[str] = set()
    if spans := byte_spans(_BETWEEN.join(encoded)):
        ends = list(accumulate(len(each) + len(_BETWEEN) for each in encoded))
        for start, end in spans:
            hits.update(new[bisect_right(ends, start) : bisect_right(ends, end - 1) + 1])
    if len(_clean) > _MOST_REMEMBERED:
        _clean.clear()
    _clean.update([hash(string) for string in new if len(string) > _LONG and string not in hits])
    return [at for at, held in enumerate(strings) if held is None or not hits.isdisjoint(held)]


def _strings(record: bytes) -> list[str] | None:
    """What to scan in place of a Record: its texts and its outline. None if it is not JSON."""
    found: list[str] = []
    try:
        found.append(_outline(msgspec.json.decode(record), found))
    except (ValueError, RecursionError):
        return None
    return found


def _outline(value: Any, texts: list[str]) -> str:
    """The JSON with only its strings, and with texts cut short. Those are added to `texts`.

    A text that recurs is then scanned once, and a name still stands near the value that it names.
    """
    if type(value) is str:
        if len(value) <= _LONG and "\n" not in value and '"' not in value:
            return f'"{value}"'
        texts.append(value)
        return f'"{value[:_LONG]}{value[max(len(value) - _TAIL, _LONG) :]}"'
    if type(value) is dict:
        members = []
        for name, member in value.items():
            if type(member) in _HOLDING_TEXT and (outline := _outline(member, texts)):
                members.append(f'"{name}": {outline}')
            elif len(name) >= _SHORTEST_TOKEN:
                texts.append(name)
        return f"{{{', '.join(members)}}}" if members else ""
    if type(value) is list:
        if len(value) > 1 and all(type(member) is str for member in value):
            texts.append("\n".join(value))  # Masking reads them as lines.
        return f"[{', '.join([_outline(member, texts) for member in value])}]"
    return ""


def findings_in(document: Document) -> list[tuple[str, Finding]]:
    """Each with the text that it is in."""
    if isinstance(document, str):
        return [(document, finding) for finding in find(document)]
    return list(find_in_record(document))


def found_values_in(document: Document) -> set[FoundValue]:
    return {
        each for text, finding in findings_in(document) for each in found_values_of(text, finding)
    }


def found_values_by_document(documents: Sequence[Document]) -> dict[int, set[FoundValue]]:
    """By index, for those that have any."""
    return {at: found for at in suspects(documents) if (found := found_values_in(documents[at]))}


def found_values_of(text: str, finding: Finding) -> Iterator[FoundValue]:
    """The value, and those of its parts that are secret by themselves."""
    rule, start, end = finding
    before, value = text[max(start - _LONG, 0) : start], text[start:end]
    lead = _LAST_WORD(before[::-1])
    assert lead is not None
    if is_distinctive(value):
        yield FoundValue(value, rule)
    if len(value) < SHORTEST_UNIQUE or not is_distinctive(value):
        yield FoundValue(value, rule, lead[1][::-1])
    plain = COLOURS.sub("", value)
    if "\n" in plain or len(plain) > _LONG:  # Tools print a key's lines apart.
        parts = _RUNS(plain)
    else:
        named = named_values((before + text[start : end + _LONG]).encode(errors="replace"))
        parts = [plain, plain.partition(":")[2], plain.rstrip(".,;:)")]
        parts += filter(plain.__contains__, named)
    yield from (FoundValue(part, rule) for part in parts if is_distinctive(part))


def is_distinctive(value: str) -> bool:
    """A password such as `postgres` or `123456` is mostly just that word or number."""
    if value.isalpha():
        is_word = value[1:].islower() or value.isupper()
        return len(value) > _LONGEST_WORD if is_word else len(value) >= 8
    if value.replace(".", "").isdigit():
        return value.isdigit() and len(value) > _LONGEST_NUMBER
    return len(value) >= 6
