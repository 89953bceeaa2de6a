"""What was forgotten, as hashes by which it is recognised when it turns up again.

Our own tombstones apply to all history. Another origin's apply only to what is imported from it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import apsw
import msgspec
from msgspec import Struct

from tracekeep.evidence.store import Evidence
from tracekeep.text_hash import RAW, TextHash

if TYPE_CHECKING:
    from tracekeep.secrets.matching import Matcher

# In place of an origin's name, and of a Session's id.
OURS = ""
EVERYWHERE = 0

# Why a line stays out: it holds a secret, it was erased, its Session had it when that was
# removed, or its Session was forgotten for good.
SECRET = "secret"
RECORD = "record"
OLD = "old"
SESSION = "session"


class Tombstone(Struct, omit_defaults=True):
    """What was forgotten of one Session, or of every Session."""

    # Erased Records: their fingerprints, and the (position, size, digest) of how they began.
    fingerprints: set[bytes] = set()
    starts: set[tuple[int, int, bytes]] = set()
    # Texts which show that a Record is another version of an erased one.
    texts: set[TextHash] = set()
    secrets: set[TextHash] = set()
    # Release 0.1.0 left its secrets in paths, so these apply to lines alone.
    format_1_secrets: set[TextHash] = set()

    # When the whole Session was removed, and whether its later lines stay out too.
    removed_at: int = 0
    permanent: bool = False
    # The rest tells a removed Session's old lines from new ones: see `old_lines.py`.
    # Hashes of its lines, of its entries' ids and of its side files' names.
    lines: set[int] = set()
    # The names of the JSON members that hold those ids.
    id_members: set[str] = set()
    # If its lines have no ids or times, how many it had. An equal line beyond those is new.
    line_count: int = 0
    # Of saved output without ids or times: each line hashed with its position, and each last one.
    output_lines: set[int] = set()
    output_ends: set[int] = set()
    working_directory: set[TextHash] = set()
    # (time, MessagePack) of the token totals that its runtime had reported by then.
    totals: tuple[int, bytes] = (0, b"")
    # The first 8 bytes of the fingerprints of old lines that were left out of a resumed Session.
    # They keep nothing out, since new work can have equal lines.
    holes: set[bytes] = set()

    @property
    def is_resumable(self) -> bool:
        """Whether the Session was removed, and its later work is kept."""
        return bool(self.removed_at) and not self.permanent

    def update(self, other: Tombstone) -> Tombstone:
        """Take in the other, and return the part of it that was new."""
        added = Tombstone()
        for name in self.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, set):
                setattr(added, name, theirs - ours)
                ours |= theirs
            elif theirs > ours:
                setattr(added, name, theirs)
                setattr(self, name, theirs)
        return added

    def add_hole(self, fingerprint: bytes, reason: str) -> None:
        """Note a Record that is left out, so that a file which has it still matches the archive."""
        if reason == OLD:
            self.holes.add(fingerprint[:8])
        elif reason != SESSION:
            self.fingerprints.add(fingerprint)


_decode = msgspec.msgpack.Decoder(Tombstone).decode


class Tombstones:
    """The tombstones of one origin. Each Session's is read only when it is asked for."""

    def __init__(self, evidence: Evidence, origin: str = OURS) -> None:
        self.evidence, self.db, self.origin = evidence, evidence.db, origin
        self._latest = EVERYWHERE, Tombstone()
        self._matchers: dict[str, Matcher] = {}

    def __bool__(self) -> bool:
        return self._exist

    @cached_property
    def _exist(self) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM forgotten WHERE origin = ?)"
        return bool(self._of_format_1 or self.db.execute(query, (self.origin,)).get)

    @cached_property
    def _of_format_1(self) -> dict[int, Tombstone]:
        def rows(table: str, *columns: str) -> apsw.Cursor:
            return self.db.execute(f"SELECT {', '.join(columns)} FROM main.{table}")

        is_format_1 = self.db.pragma("user_version") == 1
        return from_format_1(rows) if is_format_1 and self.origin == OURS else {}

    def session_ids(self) -> set[int]:
        rows = self.db.execute("SELECT session_id FROM forgotten WHERE origin = ?", (self.origin,))
        return self._of_format_1.keys() | {session_id for (session_id,) in rows}

    def of(self, session_id: int | None) -> Tombstone:
        """The Session's tombstone. None stands for the Sources that have no Session."""
        if not session_id:
            return self.everywhere
        if self._latest[0] != session_id:
            self._latest = session_id, self._read(session_id)
        return self._latest[1]

    @cached_property
    def everywhere(self) -> Tombstone:
        return self._read(EVERYWHERE)

    def _read(self, session_id: int) -> Tombstone:
        tombstone = self._of_format_1.get(session_id) or Tombstone()
        query = "SELECT data FROM forgotten WHERE origin = ? AND session_id = ?"
        try:
            for (data,) in self.db.execute(query, (self.origin, session_id)):
                tombstone.update(_decode(data))
        except msgspec.DecodeError as error:  # A page of zeros passes its checksum.
            raise self.evidence.damaged_in("a tombstone cannot be read") from error
        return tombstone

    def add(self, session_id: int | None, tombstone: Tombstone) -> bool:
        """Return whether any of it was new."""
        added = self.of(session_id).update(tombstone)
        if added == Tombstone():
            return False
        insert(self.db, self.origin, session_id or EVERYWHERE, added)
        self._exist = True
        if added.secrets or added.format_1_secrets:
            self._matchers.clear()
        return True

    def has_record(self, session_id: int | None, fingerprint: bytes) -> bool:
        return any(fingerprint in t.fingerprints for t in (self.of(session_id), self.everywhere))

    def explains_hole(self, session_id: int | None, fingerprint: bytes) -> bool:
        """Whether a hole in the Session may stand for the Record with this fingerprint."""
        is_old_line = fingerprint[:8] in self.of(session_id).holes
        return is_old_line or self.has_record(session_id, fingerprint)

    def secrets(self) -> Matcher | None:
        return self._matcher("secrets")

    def holds_secret(self, data: bytes) -> bool:
        return bool((secrets := self.secrets()) and secrets.is_in(data))

    def format_1_secrets(self) -> Matcher | None:
        return self._matcher("format_1_secrets")

    def _matcher(self, field: str) -> Matcher | None:
        if (hashes := getattr(self.everywhere, field)) and field not in self._matchers:
            from tracekeep.secrets.matching import Matcher  # Most syncs never need it.

            self._matchers[field] = Matcher(hashes, whole_words=True)
        return self._matchers.get(field)


def insert(db: apsw.Connection, origin: str, session_id: int, tombstone: Tombstone) -> None:
    row = origin, session_id, msgspec.msgpack.encode(tombstone)
    db.execute("INSERT INTO forgotten (origin, session_id, data) VALUES (?, ?, ?)", row)


def totals_before_removal(evidence: Evidence, session_id: int | None) -> bytes:
    """The token totals of the Session's earlier lines, if we or all its holders removed those."""
    if not (session_id and evidence.db.execute("SELECT EXISTS (SELECT 1 FROM forgotten)").get):
        return b""
    sources = evidence.sources_of(session_id)
    holders = {at.origin or OURS for each in sources for at in evidence.places(each.source_id)}
    totals = {each: Tombstones(evidence, each).of(session_id).totals for each in {OURS, *holders}}
    return totals[OURS][1] or min(map(totals.__getitem__, holders or {OURS}))[1]


def kept_facts(evidence: Evidence, session_id: int) -> tuple[str | None, bytes | None]:
    """A Session's working directory and encoded lineage, if they outlived their Records."""
    query = """SELECT (SELECT working_directory FROM sessions WHERE session_id = ?1),
        (SELECT data FROM kept_lineage WHERE session_id = ?1)"""
    directory, lineage = evidence.db.execute(query, (session_id,)).get
    return directory, lineage


def forgotten_history(evidence: Evidence) -> Callable[[str], bool] | None:
    """A test of whether a key of history or of a family was forgotten. None if no key was."""
    if not evidence.db.execute("SELECT EXISTS (SELECT 1 FROM forgotten_marks)").get:
        return None
    query = "SELECT 1 FROM forgotten_marks WHERE mark = ?"
    return lambda key: bool(evidence.db.execute(query, (key,)).get)


def from_format_1(rows: Callable[..., Iterable[Any]]) -> dict[int, Tombstone]:
    """Release 0.1.0's tombstones by Session. `rows` takes a table's name and some columns."""
    found: dict[int, Tombstone] = defaultdict(Tombstone)
    for session_id, forgotten_at in rows("sessions", "session_id", "forgotten_at"):
        if forgotten_at is not None:
            found[session_id] = Tombstone(removed_at=forgotten_at, permanent=True)
    for session_id, fingerprint in rows("tombstones", "session_id", "fingerprint"):
        found[session_id].fingerprints.add(fingerprint)
    for session_id, *start in rows("erased_starts", "session_id", "position", "size", "digest"):
        found[session_id].starts.add(tuple(start))
    columns = "session_id", "start", "size", "salt", "digest"
    for session_id, start, size, salt, digest in rows("erased_texts", *columns):
        found[session_id].texts.add(text := TextHash(RAW, start, 0, size, salt, digest))
        # An entry's id is kept as the JSON member that holds it. A secret that begins as one
        # does was also kept as it is escaped in a trace.
        if not start.startswith((b'"', b'{"')):
            found[EVERYWHERE].format_1_secrets.add(text)
    return found
