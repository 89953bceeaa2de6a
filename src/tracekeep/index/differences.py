"""Writing only what has changed of a Session whose reader `folds`, and so reads all of it again.

Rows are compared in *stretches* of consecutive ids, by hashes that the Session's state keeps. A
stretch has its text in blocks of its own, so it can be replaced alone.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from xxhash import xxh3_128_digest

from tracekeep.index.rows import Batch, BatchBuilder, Stretch
from tracekeep.model.facts import Facts, Item
from tracekeep.model.ids import id_range
from tracekeep.runtimes.timeline import Timeline

T = TypeVar("T")

# The text of this many Items fills about one block.
STRETCH = 128


class Hashes(Struct):
    """Of the rows that the index has of a Session."""

    # Of what decides how the writer changes those rows afterwards, as lineage does.
    setting: bytes = b""
    was_rewound: bool = False
    # By Source, for each of its runs.
    records: dict[int, list[bytes]] = {}
    # By table and first id. The Records that Items cite are apart, since a document that is written
    # again is a new Record, and changes nothing else.
    stretches: dict[tuple[str, int], bytes] = {}
    citations: dict[int, bytes] = {}


def _hash(value: Any) -> bytes:
    return xxh3_128_digest(msgspec.msgpack.encode(value))


def _in_stretches(rows: Mapping[int, T]) -> dict[int, dict[int, T]]:
    found: dict[int, dict[int, T]] = {}
    for row_id, row in rows.items():
        found.setdefault(row_id - row_id % STRETCH, {})[row_id] = row
    return found


class Differences:
    def __init__(self, rows: BatchBuilder, runtime: str, before: Hashes | None) -> None:
        self._rows, self._runtime, self._before = rows, runtime, before or Hashes()
        self.hashes = Hashes()

    def begin_sources(self, source_ids: list[int]) -> None:
        batch = self._rows.batch
        for source_id in source_ids:
            self.hashes.records[source_id] = []
            is_known = source_id in self._before.records
            (batch.reread_sources if is_known else batch.cleared_sources).append(source_id)

    def sift_records(self, source_id: int, position: int, count: int) -> None:
        """Take the run that was just added out of the batch, if the index has it."""
        records, runs = self._rows.batch.records, self.hashes.records[source_id]
        start, before = len(records) - count, self._before.records.get(source_id, [])
        runs.append(_hash(records[start:]))
        if len(before) < len(runs):
            return
        if before[len(runs) - 1] == runs[-1]:
            del records[start:]
        else:
            self._rows.batch.cut_sources.append((source_id, position))
            before.clear()

    def end_sources(self, lengths: dict[int, int]) -> None:
        for source_id, runs in self.hashes.records.items():
            if len(runs) < len(self._before.records.get(source_id, ())):
                self._rows.batch.cut_sources.append((source_id, lengths[source_id]))

    def add(self, timeline: Timeline, batch_bytes: int) -> Iterator[Batch]:
        """Add the Items, Loops and model calls that differ, and yield each batch that they fill.

        Other facts stay in the timeline.
        """
        self._begin(timeline)
        facts, session_id = _amended(timeline), timeline.session_id
        timeline.facts = Facts(
            session_facts=facts.session_facts, history=facts.history, family_keys=facts.family_keys
        )
        for first, loops in _in_stretches(facts.loops).items():
            self._replace(session_id, "_loops", first, _hash(loops), Facts(loops=loops))
        for first, calls in _in_stretches(facts.model_calls).items():
            self._replace(session_id, "_model_calls", first, _hash(calls), Facts(model_calls=calls))
        edits, commits = _in_stretches(facts.edits), _in_stretches(facts.commits)
        size = 0
        while items := facts.items[:STRETCH]:
            del facts.items[:STRETCH]  # So that its text is freed once it is written.
            first = items[0].item_id
            own = Facts(items, edits=edits.get(first, {}), commits=commits.get(first, {}))
            if self._add_items(session_id, first, own):
                size += sum(len(item.text or "") + len(item.detail or b"") for item in items)
            if size >= batch_bytes:
                yield self._rows.take()
                size = 0
        gone = self._before.stretches.keys() - self.hashes.stretches.keys()
        self._rows.batch.stale += [_stretch(*each) for each in sorted(gone)]

    def _begin(self, timeline: Timeline) -> None:
        header, batch = timeline.header, self._rows.batch
        parents = [each and each.key for each in (header.forked_from, header.delegated_from)]
        is_copy = bool(header.copied_through)
        setting = parents, is_copy, header.continues_totals, header.working_directory
        self.hashes.setting, self.hashes.was_rewound = _hash(setting), bool(timeline.rewinds)
        if self._before.setting == self.hashes.setting:
            batch.reread_sessions.append(timeline.session_id)
        else:
            batch.cleared_sessions.append(timeline.session_id)
            self._before = Hashes()
        if self._before.was_rewound and not timeline.rewinds:
            batch.abandoned.append((timeline.session_id, []))

    def _add_items(self, session_id: int, first: int, facts: Facts) -> bool:
        cited = _citations(facts.items)
        self.hashes.citations[first] = _hash(cited)
        if self._replace(session_id, "_items", first, _hash_uncited(facts), facts):
            return True
        if self._before.citations[first] != self.hashes.citations[first]:
            self._rows.batch.citations += cited
        return False

    def _replace(self, session_id: int, table: str, first: int, now: bytes, facts: Facts) -> bool:
        """Return whether the stretch has changed."""
        self.hashes.stretches[table, first] = now
        before = self._before.stretches.get((table, first))
        if before == now:
            return False
        if before is not None:
            self._rows.batch.stale.append(_stretch(table, first))
        self._rows.add(session_id, self._runtime, facts, block_id=first)
        return True


def _stretch(table: str, first: int) -> Stretch:
    return Stretch(table, first, first + STRETCH - 1)


def _amended(timeline: Timeline) -> Facts:
    """All of its facts as they end up, so that no row depends on another stretch."""
    facts, start = timeline.facts, id_range(timeline.session_id)[0]
    for first, last, step, record_id in facts.witnesses.copy():
        for item in facts.items[first - start : last + 1 - start]:
            if step in (None, item.step):
                timeline.add_record_to(item.item_id, record_id)
    for change in facts.amendments:  # The timeline has amended its Items itself.
        if change.table == "model_calls" and (call := facts.model_calls.get(change.row_id)):
            for name, value in change.values.items():
                setattr(call, name, value)
    return timeline.take()


def _citations(items: list[Item]) -> list[tuple[int, int, int]]:
    """(record id, first item id, last item id)"""
    groups = (list(group) for _, group in groupby(items, attrgetter("record_id")))
    return [(group[0].record_id, group[0].item_id, group[-1].item_id) for group in groups]


def _hash_uncited(facts: Facts) -> bytes:
    cited = [item.record_id for item in facts.items]
    for item in facts.items:
        item.record_id = 0
    found = _hash(facts)
    for item, record_id in zip(facts.items, cited, strict=True):
        item.record_id = record_id
    return found
