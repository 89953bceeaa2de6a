"""The Loops that are worth scoring, and their Items that match."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from tracekeep.model import roles
from tracekeep.query.scope import Scope
from tracekeep.query.search.candidates import REPEATED, item_conditions
from tracekeep.query.search.postings import Lookup

# What a runtime says in every Session, as opposed to a summary of this one's work.
BOILERPLATE = frozenset(roles.RUNTIME) - {roles.COMPACTION_SUMMARY}
_AT_ONCE = 128


class Entry(NamedTuple):
    item_id: int
    session_id: int
    # An Item outside any Loop is a Loop of its own here, under its negated id.
    loop_id: int
    role: str
    digest: int
    size: int
    occurred_at: int
    active: int

    @property
    def text_key(self) -> tuple[str, int]:
        """Repeats have the same."""
        return self.role, self.digest


class Pool:
    def __init__(self, lookup: Lookup, scope: Scope, *, collapse: bool) -> None:
        self._db, self._excludes, self._collapse = lookup.db, lookup.excludes, collapse
        self._where = item_conditions(scope)
        self.entries: dict[int, Entry] = {}
        # The Items that were seen to have each role and text.
        self.copies: Counter[tuple[str, int]] = Counter()
        self._seen: set[int] = set()
        # Whether any match was left unread.
        self.is_cut = False

    def take_best(self, best_first: Iterable[int], texts: float, patience: float) -> bool:
        """Take Items until that many different texts of work are found, and say if they were.

        Repeats and boilerplate do not count, but no more than `patience` Items are read.
        """
        waiting = (item_id for item_id in best_first if item_id not in self._seen)
        while batch := list(islice(waiting, _AT_ONCE)):
            if texts <= 0 or patience <= 0:
                self.is_cut = True
                break
            for entry in self._read(batch):
                if self._excludes(entry.item_id, False):
                    continue
                copies = self.copies[entry.text_key]
                patience -= 1
                if copies < REPEATED or not self._collapse:
                    if texts <= 0:
                        self.is_cut = True
                        continue
                    self.entries[entry.item_id] = entry
                    texts -= not copies and entry.role not in BOILERPLATE
                self.copies[entry.text_key] += 1
                self._seen.add(entry.item_id)
        return texts <= 0

    def fill_loops(self, matching: list[set[int]]) -> None:
        """Add the Items of these sets that lie in the Loops taken."""
        loop_ids = list({entry.loop_id for entry in self.entries.values() if entry.loop_id > 0})
        edge = "(SELECT {}(item_id) FROM main._items WHERE loop_id = value)"
        in_loops: set[int] = set()
        for first, last in self._db.execute(
            f"SELECT {edge.format('min')}, {edge.format('max')} FROM json_each(?)", (str(loop_ids),)
        ):
            in_loops.update(range(first, last + 1))
        self.take_all(sorted(set[int]().union(*(in_loops & each for each in matching))))

    def take_all(self, item_ids: Iterable[int]) -> None:
        """Repeats too."""
        for entry in self._read([each for each in item_ids if each not in self.entries]):
            self.entries[entry.item_id] = entry
            self.copies[entry.text_key] += entry.item_id not in self._seen
            self._seen.add(entry.item_id)

    def _read(self, item_ids: list[int]) -> list[Entry]:
        """Those that pass the filters, in the same order."""
        rows = self._db.execute(
            f"""SELECT item_id, session_id, coalesce(loop_id, -item_id), role, digest, text_bytes,
                coalesce(occurred_at, 0), active
            FROM json_each(?) CROSS JOIN _items AS i ON item_id = value
            WHERE text_bytes NOT NULL AND {self._where}""",
            (str(item_ids), *self._where.bindings),
        )
        return list(map(Entry._make, rows))
