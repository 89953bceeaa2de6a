"""The projector: one Session's Records in, rows of the index out.

It reads no store. `from_archive` and `from_ledger` give it the Records.
"""

from functools import cache
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from tracekeep.compression import compress, decompress
from tracekeep.index.lines import READER_FAULT, Oddity
from tracekeep.index.rows import BatchBuilder, SessionRow
from tracekeep.model.facts import (
    BRANCH,
    COMMIT,
    NAME,
    PERMISSION_MODE,
    PULL_REQUEST,
    REMOTE,
    REPOSITORY,
    TITLE,
)
from tracekeep.model.ids import id_range
from tracekeep.model.remotes import without_credential
from tracekeep.runtimes.reader import Reader
from tracekeep.runtimes.timeline import Timeline

S = TypeVar("S", bound="SavedState")


class Record(Struct, gc=False):
    """A row of `_records`."""

    record_id: int
    source_id: int
    position: int
    start: int
    size: int
    fingerprint: bytes
    occurred_at: int | None = None


class SavedState(Struct, kw_only=True):
    """What lets a later sync read only the new Records. Each store adds how far it had got."""

    next_block_id: int = 0
    reader: msgspec.Raw = msgspec.Raw()


def load_state(data: bytes, kind: type[S]) -> S:
    return msgspec.msgpack.decode(decompress(data), type=kind)


@cache
def _decoder(reader: type[Reader]) -> "msgspec.msgpack.Decoder[Reader]":
    return msgspec.msgpack.Decoder(reader)


class Projector:
    """Goes on from `state`, or starts the Session if that is new.

    Without a `session_id`, it lists the Records and drops their facts.
    """

    def __init__(
        self,
        rows: BatchBuilder,
        runtime: str,
        reader: type[Reader],
        session_id: int | None,
        key: str,
        state: SavedState,
    ) -> None:
        self._rows, self._runtime, self._session_id, self._state = rows, runtime, session_id, state
        if state.reader:
            self.reader = _decoder(reader).decode(state.reader)
        else:
            self.reader = reader(Timeline(session_id or 0, key))
            state.next_block_id = id_range(session_id or 0)[0]
        self.timeline = self.reader.timeline
        # By source id: why the Source is not wholly indexed.
        self.problems: dict[int, str] = {}
        self._has_status: set[int] = set()

    def add(self, record: Record, oddity: Oddity | None) -> None:
        """Add a Record, and what came of reading it."""
        self._rows.batch.records.append(astuple(record))
        if oddity:
            self.set_status(record.record_id, record.source_id, oddity)

    def set_status(self, record_id: int, source_id: int, oddity: Oddity) -> None:
        """A Record keeps its first status, unless that would hide a reader's fault."""
        status, detail = oddity
        if record_id not in self._has_status or status == READER_FAULT:
            self._has_status.add(record_id)
            self._rows.batch.oddities.append((record_id, status, detail))
        if status == READER_FAULT:
            self.problems.setdefault(
                source_id,
                f"a fault in the reader of {self._runtime}, not in the file: {detail}. The file is "
                "archived, and `tracekeep rebuild` reads it again",
            )

    def flush(self) -> None:
        """Turn the facts found so far into rows."""
        facts, header, state = self.timeline.take(), self.timeline.header, self._state
        if self._session_id is not None:
            if facts.history and header.first_time is None:
                _, _, _, header.first_time = facts.history[0]
            for fact in facts.session_facts:
                if fact.kind in (REMOTE, PULL_REQUEST):
                    fact.value = without_credential(fact.value)
            state.next_block_id = self._rows.add(
                self._session_id, self._runtime, facts, state.next_block_id
            )

    def finish(
        self, native_id: str, origin: str, *, save: bool, named_by_path: int | None = None
    ) -> None:
        """Add the last facts and the Session's own rows.

        If no line names the Session, the Record `named_by_path` stands as the proof of its id.
        """
        self.flush()
        timeline, header, batch = self.timeline, self.timeline.header, self._rows.batch
        is_named, stated = header.identity_record_id is not None, header.stated
        session = SessionRow(
            timeline.session_id,
            self._runtime,
            timeline.key,
            native_id,
            header.identity_record_id if is_named else named_by_path,
            header.rule if is_named else "path",
            stated.get(NAME),
            stated.get(TITLE),
            header.working_directory,
            header.opening,
            stated.get(BRANCH),
            stated.get(COMMIT),
            without_credential(stated.get(REMOTE, "")) or None,
            stated.get(REPOSITORY),
            stated.get(PERMISSION_MODE),
            header.last_time,
            timeline.loop_count,
            timeline.item_count,
            origin,
        )
        batch.sessions.append(session)
        if timeline.rewinds:
            batch.abandoned.append((session.session_id, timeline.abandoned()))
        saved = b""
        if save:
            timeline.facts.loops.clear()
            kept = None if self.reader.folds else self.reader
            self._state.reader = msgspec.Raw(msgspec.msgpack.encode(kept))
            saved = compress(msgspec.msgpack.encode(self._state))
        batch.states.append((session.session_id, msgspec.msgpack.encode(header), saved))
