"""Taking spans in: each is durable when `take` returns, in a cycle or waiting for its trace."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

from msgspec.structs import replace

from tracekeep.errors import StoreError, TracekeepError
from tracekeep.ledger.accounts.owners import LOCAL, ensure_owner
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.client.wire import WaitingTrace
from tracekeep.ledger.otel.cycles import CycleWriter, Signers, Spans, Stored
from tracekeep.ledger.otel.holding import Held, held_spans, hold, save
from tracekeep.ledger.otel.span import Span, by_trace, decode_span, encode_span
from tracekeep.ledger.otel.steps import evidence_id
from tracekeep.ledger.otel.tree import Tree
from tracekeep.ledger.records.content import JSON, Content
from tracekeep.ledger.records.ids import id_bytes, id_text, now_ms
from tracekeep.ledger.storage.store import Transaction

logger = logging.getLogger("tracekeep.ledger")

# How long a trace waits after its latest span, in milliseconds.
GRACE = 5_000  # Its root has come, and something else seems to be missing.
_WITHOUT_ROOT = 15 * 60_000
_LONGEST_WAIT = 6 * 3_600_000  # From its first span, for a trace that is never quiet.

_COMMIT_SPANS = 1000  # Other writers get their turn between the commits of a long batch.
# Judging a trace reads all of it. After this many requests it waits until it is quiet.
_MOST_JUDGED = 16


class Intake:
    """With the owner `None` it is the operator's, and adds to the owner `local`."""

    def __init__(self, log: Log, owner: int | None, signers: Signers = lambda agent_id: None):
        self._log, self._owner, self._signers = log, owner, signers

    def take(self, spans: Sequence[Span]) -> None:
        """Store spans that are masked already."""
        traces = by_trace(spans)
        for part in _in_parts({trace_id: len(own) for trace_id, own in traces.items()}):
            with self._writing(self._owner) as work:
                for trace_id, own in work.unknown({key: traces[key] for key in part}).items():
                    work.take(trace_id, own)

    def release(self, *, grace: int = GRACE, traces: Collection[str] = ()) -> None:
        """Write the traces that have waited long enough, and those that are named."""
        due: dict[tuple[int, bool], dict[str, int]] = {}
        for (owner, trace_id), parts in self._held().items():
            ages = [abs(now_ms() - part.received_at) for part in parts]  # A clock may go back.
            is_over = trace_id in traces or min(ages) >= _WITHOUT_ROOT or max(ages) >= _LONGEST_WAIT
            may_be_whole = any(part.has_root and not part.lacks_parent for part in parts)
            if is_over or (may_be_whole and min(ages) >= grace):
                due.setdefault((owner, is_over), {})[trace_id] = _size(parts)
        for (owner, is_over), sizes in due.items():
            for trace_ids in _in_parts(sizes):
                self._release(owner, trace_ids, is_over)

    def waiting(self) -> list[WaitingTrace]:
        return [
            WaitingTrace(key[1], _size(parts), max(part.received_at for part in parts))
            for key, parts in self._held().items()
        ]

    def _held(self) -> dict[tuple[int, str], list[Held]]:
        traces: dict[tuple[int, str], list[Held]] = {}
        if self._log.store.exists:
            with self._log.store.reading() as view:
                for held in held_spans(view, self._owner):
                    traces.setdefault((held.owner, held.trace_id), []).append(held)
        return traces

    def _release(self, owner: int, trace_ids: list[str], is_over: bool) -> None:
        """A trace that cannot be written goes on waiting, and holds up no other."""
        try:
            with self._writing(owner) as work:
                for trace_id in trace_ids:
                    work.release(trace_id, as_it_stands=is_over)
        except _Refused as error:
            if len(trace_ids) == 1:
                logger.error("%s", error)
                return
            for trace_id in trace_ids:
                self._release(owner, [trace_id], is_over)

    @contextmanager
    def _writing(self, owner: int | None) -> Iterator["_Work"]:
        # As the sole writer: which agents are concerned is known only from what is stored.
        with self._log.committing() as commit:
            owner = owner or ensure_owner(commit.transaction, LOCAL).number
            work = _Work(commit.transaction, owner, self._signers)
            yield work
            for result in commit.submit(work.writer.requests):
                if isinstance(result, TracekeepError):
                    raise _Refused(f"the ledger did not take a record made from spans: {result}")


class _Refused(StoreError):
    """Nothing of that commit is stored."""


class _Work:
    def __init__(self, transaction: Transaction, owner: int, signers: Signers) -> None:
        self._transaction, self._owner = transaction, owner
        self.writer = CycleWriter(transaction, owner, signers)

    def unknown(self, traces: dict[str, list[Span]]) -> dict[str, dict[str, Span]]:
        """Leave out the spans that have a record, even an erased one."""
        keyed = {key: {evidence_id(span): span for span in own} for key, own in traces.items()}
        ids = [(id_bytes(key), self._owner) for own in keyed.values() for key in own]
        known = {id_text(key) for key, _, _ in self._transaction.authors(ids)}
        return {
            trace_id: {key: span for key, span in own.items() if key not in known}
            for trace_id, own in keyed.items()
        }

    def take(self, trace_id: str, spans: dict[str, Span]) -> None:
        transaction, owner = self._transaction, self._owner
        parts = list(held_spans(transaction, owner, trace_id))
        held = {key for part in parts for key in part.spans}
        new: Spans = {
            key: (span, Content.of(encode_span(span), JSON))
            for key, span in spans.items()
            if key not in held
        }
        if not new:
            return
        stored = Stored(transaction, owner, trace_id)
        judged = sum(part.has_root for part in parts) + len(stored.closings)
        has_root = bool(judged) or any(span.is_root for span, _ in new.values())
        is_judged = has_root and judged < _MOST_JUDGED
        if not (is_judged and self._write_if(Tree.looks_whole, trace_id, parts, new, stored)):
            hold(transaction, owner, trace_id, {key: one[1] for key, one in new.items()}, has_root)

    def release(self, trace_id: str, *, as_it_stands: bool) -> None:
        """A span whose parent is missing belongs to work that goes on, so it waits longer."""
        parts = list(held_spans(self._transaction, self._owner, trace_id))
        stored = Stored(self._transaction, self._owner, trace_id)
        is_ready = (lambda tree: True) if as_it_stands else attrgetter("is_connected")
        if parts and not self._write_if(is_ready, trace_id, parts, {}, stored):
            for part in parts:
                save(self._transaction, replace(part, lacks_parent=True))

    def _write_if(
        self,
        is_ready: Callable[[Tree], bool],
        trace_id: str,
        parts: list[Held],
        new: Spans,
        stored: Stored,
    ) -> bool:
        spans = self._read({key: one for part in parts for key, one in part.spans.items()}) | new
        if spans:
            stored.read()
            tree = Tree([*stored.spans, *(span for span, _ in spans.values())])
            if not is_ready(tree):
                return False
            self.writer.write(trace_id, spans, stored, tree)
        for part in parts:
            self._transaction.drop_setting(part.name)
        return True

    def _read(self, held: dict[str, str]) -> Spans:
        """A span that was erased while it waited stays so."""
        spans: Spans = {}
        for key, sha256 in held.items():
            if data := self._transaction.content_data(sha256, self._owner):
                spans[key] = decode_span(data), Content(sha256, JSON, data)
        return spans


def _size(parts: list[Held]) -> int:
    return sum(len(part.spans) for part in parts)


def _in_parts(sizes: dict[str, int]) -> Iterator[list[str]]:
    part: list[str] = []
    total = 0
    for trace_id, size in sizes.items():
        part.append(trace_id)
        total += size
        if total >= _COMMIT_SPANS:
            yield part
            part, total = [], 0
    if part:
        yield part
