"""Looking for likely secrets in many small payloads, without a scan for each of their strings."""

import json
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from tracekeep.secrets import find, mask_record
from tracekeep.secrets.found import FoundValue, found_values_in
from tracekeep.secrets.known import KnownSecrets

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_STRINGS_IN_A_ROW = re.compile(rf"\[\s*{_STRING}(?:\s*,\s*{_STRING})++\s*\]")
_ESCAPE = re.compile(r'(\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))')


def secrets_in(payloads: Sequence[bytes]) -> set[FoundValue]:
    return {one for payload in _suspects(payloads) for one in found_values_in(payload)}


def may_hold(payload: bytes, known: KnownSecrets) -> bool:
    """A quick test with no false negatives. Several payloads may be joined for it."""
    return known.may_be_in(_readings(payload.decode(errors="replace")))


def masked(payload: bytes, known: KnownSecrets) -> bytes:
    """`known` must include what `secrets_in` finds in the payload itself."""
    return mask_record(payload, known.find_any) if may_hold(payload, known) else payload


def _suspects(payloads: Sequence[bytes]) -> list[bytes]:
    """Return the payloads in which one scan of them all finds something."""
    texts = [_readings(data.decode(errors="replace")) for data in payloads]
    ends = list(accumulate(map(len, texts)))
    found: set[int] = set()
    for finding in find("".join(texts)):
        first, last = bisect_right(ends, finding.start), bisect_right(ends, finding.end - 1)
        found.update(range(first, last + 1))
    return [payloads[number] for number in sorted(found)]


def _readings(text: str) -> str:
    """The text as it is written and, where that differs, as it reads if it is JSON."""
    parts = [
        "\n".join(one[1:-1] for one in re.findall(_STRING, row))
        for row in _STRINGS_IN_A_ROW.findall(text)
    ]
    if "\\" in text:
        parts = list(map(_without_escapes, (text, *parts)))
    return "\n".join([text, *parts, ""])


def _without_escapes(text: str) -> str:
    """Splitting spares a Python call for each escape, and JSON inside JSON is full of them."""
    pieces = _ESCAPE.split(text)
    pieces[1::2] = map(_unescaped, pieces[1::2])
    return "".join(pieces)


@lru_cache(1024)
def _unescaped(escape: str) -> str:
    return str(json.loads(f'"{escape}"'))
