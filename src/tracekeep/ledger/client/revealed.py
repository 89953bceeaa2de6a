"""The values that `@tool(reveal=…)` declares public, which are never taken for secrets."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from tracekeep.ledger.records.content import encode_json

_SHORTEST, _MOST_KEPT = 4, 2000
_JSON_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
# The rules for secrets pass over what looks masked already.
_PLACEHOLDER = re.compile(rb"\[masked:public-(\d+)\]")

Rewrite = Callable[[bytes, bool], bytes]


class RevealedValues:
    """Threads may share it."""

    def __init__(self) -> None:
        self._values: dict[bytes, None] = {}

    def add(self, payload: Any, names: Collection[str]) -> None:
        """Add the strings that stand under any of `names` in a JSON value."""
        for text in _strings_under(payload, names, is_named=False):
            if len(text) >= _SHORTEST:
                self._values.update(dict.fromkeys([text.encode(), encode_json(text)[1:-1]]))
        for oldest in list(self._values)[:-_MOST_KEPT]:
            self._values.pop(oldest, None)

    def update(self, other: "RevealedValues") -> None:
        self._values.update(other._values)

    def placeholders(self) -> tuple[Rewrite, Rewrite] | None:
        """Return a function that swaps these values for placeholders, and one that undoes it."""
        if not (values := sorted(self._values, key=len, reverse=True)):
            return None

        def hide(data: bytes, is_json: bool) -> bytes:
            if not (present := [re.escape(value) for value in values if value in data]):
                return data
            whole = re.compile(rb"(?<![\w\\-])(?:%s)(?![\w-])" % b"|".join(present))

            def swap(text: bytes) -> bytes:
                return whole.sub(lambda found: b"[masked:public-%d]" % values.index(found[0]), text)

            if is_json:
                return _JSON_STRING.sub(lambda string: b'"%s"' % swap(string[0][1:-1]), data)
            return swap(data)

        def restore(data: bytes, _is_json: bool) -> bytes:
            return _PLACEHOLDER.sub(lambda found: values[int(found[1])], data)

        return hide, restore


def _strings_under(value: Any, names: Collection[str], *, is_named: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _strings_under(member, names, is_named=is_named or name in names)
    elif isinstance(value, list):
        for member in value:
            yield from _strings_under(member, names, is_named=is_named)
    elif is_named and isinstance(value, str):
        yield value
