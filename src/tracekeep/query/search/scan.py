"""Finding Items by a substring or a regular expression, by reading their text."""

import time
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tracekeep.compression import decompress
from tracekeep.model.ids import id_range
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.search.candidates import COLUMNS, Candidate, Found, item_conditions
from tracekeep.query.search.respelling import Respelled
from tracekeep.query.search.snippets import Span
from tracekeep.query.search.words import MOST_RANKED

_MOST_MARKED = 20
# How long a regular expression may take to find again what it found in time.
_MARKING_SECONDS = 1.0


class Substring:
    """Matches whatever the case, and whether letters are composed or decomposed."""

    def __init__(self, text: str) -> None:
        self._needle = _lower(text)
        self._bytes = self._needle.encode()
        # A text that matches has one of these, if there are any.
        self.needles = [self]
        # Only these have a lower case in ASCII from outside it: İ and the Kelvin sign.
        strays = ("\u0130", "I\u0307", "\u212a")
        self._strays = [stray.encode() for stray in strays if _lower(stray) in self._needle]

    def may_be_in(self, block: bytes) -> bool:
        if not self._needle.isascii():
            return self._needle in _lower(block.decode())
        if self._bytes in block.lower():
            return True
        return any(stray[:1] in block and stray in block for stray in self._strays)

    def is_in(self, text: str, _seconds: float | None = None) -> bool:
        return self._needle in _lower(text)

    def places(self, text: str) -> list[Span]:
        plain, found, end = Respelled(text, _lower), list[Span](), 0
        while len(found) < _MOST_MARKED and (start := plain.text.find(self._needle, end)) >= 0:
            end = start + len(self._needle)
            found.append((*plain.original_span(start, end), 0))
        return found


def _lower(text: str) -> str:
    """Each letter is lowered the same wherever it stands."""
    composed = unicodedata.normalize("NFC", text)
    return composed.replace("\u0130", "i").lower().replace("\u03c2", "\u03c3")


class Regex:
    def __init__(self, pattern: str, *, masked: bool) -> None:
        from tracekeep.query.search.patterns import compiled, required_words

        self._pattern = compiled(pattern)
        # Under masking it is tried on masked text alone. Its words spare masking all the rest.
        self.needles = list(map(Substring, required_words(pattern))) if masked else []

    def is_in(self, text: str, seconds: float | None) -> bool:
        return self._pattern.search(text, timeout=seconds) is not None

    def places(self, text: str) -> list[Span]:
        found: list[Span] = []
        try:
            for each in islice(
                self._pattern.finditer(text, timeout=_MARKING_SECONDS), _MOST_MARKED
            ):
                found.append((*each.span(), 0))
        except TimeoutError:
            pass
        return found


def scan(
    db: IndexReader, pattern: Substring | Regex, scope: Scope, wanted: int, timeout: float
) -> Found:
    """Read Sessions, the latest first, until time is up or there are plenty for `wanted` hits."""
    found: list[Candidate] = []
    most = max(MOST_RANKED, 10 * wanted)
    try:
        for candidate in _Scan(db, pattern, scope, timeout).candidates():
            if wanted and len(found) == most:
                return Found(found, "common")
            found.append(candidate)
    except TimeoutError:
        return Found(found, "time_limit")
    return Found(found)


class _Scan:
    def __init__(
        self, db: IndexReader, pattern: Substring | Regex, scope: Scope, timeout: float
    ) -> None:
        self.db, self.pattern, self.scope = db, pattern, scope
        self.deadline = time.monotonic() + timeout if timeout else None
        # A text's digest -> whether it matches.
        self.verdicts: dict[int, bool] = {}

    def seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def candidates(self) -> Iterator[Candidate]:
        db, scope = self.db, self.scope
        sessions, where = scope.sessions(db), item_conditions(scope)
        if (since := scope.span()[0]) is not None:
            sessions.add("s.last_active_at >= ?", since)
        items = f"""SELECT {COLUMNS}, block_id, text_start, text_bytes FROM _items AS i
            WHERE item_id BETWEEN ? AND ? AND text_bytes AND {where} ORDER BY item_id DESC"""
        for (session_id,) in db.execute(
            f"SELECT session_id FROM _sessions AS s WHERE {sessions} ORDER BY last_active_at DESC",
            sessions.bindings,
        ).fetchall():
            ids = id_range(session_id)  # type: ignore[arg-type]
            blocks = self._promising_blocks(ids)
            if blocks is not None and not blocks:
                continue
            for row in db.execute(items, (*ids, *where.bindings)):
                if (blocks is None or row[6] in blocks) and self._matches(row[3], row[6:]):
                    yield Candidate._make((*row[:6], 0.0))

    def _promising_blocks(self, ids: tuple[int, int]) -> set[int] | None:
        """None if the pattern cannot tell from a whole block."""
        if not self.pattern.needles:
            return None
        promising = set()
        for block_id, data in self.db.execute(
            "SELECT block_id, data FROM main._blocks WHERE block_id BETWEEN ? AND ?", ids
        ):
            self.seconds_left()
            block = decompress(data)
            if any(needle.may_be_in(block) for needle in self.pattern.needles):
                promising.add(block_id)
        return promising

    def _matches(self, digest: int, place: Any) -> bool:
        if self.db.masked:
            return self._matches_masked(place)
        if (verdict := self.verdicts.get(digest)) is None:
            text = self.db.text(*place) or ""
            verdict = self.verdicts[digest] = self.pattern.is_in(text, self.seconds_left())
        return verdict

    def _matches_masked(self, place: Any) -> bool:
        """Had the stored text to match too, `MARK|guess` would test a guess."""
        from tracekeep.secrets.masking import MARKS

        stored, seconds = self.db.exact_text(*place), self.seconds_left()
        if not self._has_needle(stored):
            return False
        shown = self.db.text(*place) or ""
        if shown != stored and not self._has_needle(MARKS.sub("\0", shown)):
            return False
        return self.pattern.is_in(shown, seconds)

    def _has_needle(self, text: str) -> bool:
        needles = self.pattern.needles
        return not needles or any(needle.is_in(text) for needle in needles)
