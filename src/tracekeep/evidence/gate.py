"""Telling which Records of a Session were forgotten, before they are stored or afterwards."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256

from tracekeep.evidence import lines
from tracekeep.evidence.files import DOCUMENT, WHOLE
from tracekeep.evidence.holding import Pieces, holders
from tracekeep.evidence.store import Evidence, StoredFrame
from tracekeep.evidence.tombstones import OLD, RECORD, SECRET, Forgotten, Tombstones, placed
from tracekeep.secrets.signs import Signs


class Gate:
    """For a Source of this framing and name."""

    def __init__(
        self, tombstones: Tombstones, session_id: int | None, framing: str, name: str
    ) -> None:
        self.tombstones, self.session_id = tombstones, session_id
        self.forgotten = tombstones.of(session_id)
        self._framing, self._name = framing, name
        self._texts = Signs(self.forgotten.texts)
        self._directory = Signs(self.forgotten.directory)
        # The Session's working folder, once an old line has gone by that names it.
        self.directory: str | None = None

    def knows(self, fingerprint: bytes, position: int) -> bool:
        known = self.forgotten.fingerprints
        return (
            fingerprint in known
            or fingerprint in self.tombstones.everywhere.fingerprints
            or (bool(self.forgotten.horizon) and placed(fingerprint, position) in known)
        )

    def doomed(
        self,
        evidence: Evidence,
        frame: StoredFrame,
        position: int,
        pieces: Pieces,
        is_clear: bool = False,
    ) -> dict[int, str]:
        """Why Records must go, by id. `is_clear` says that none holds a secret."""
        first, found = frame.first_record_id, {}
        indexes = sorted(set(range(len(frame.sizes))).difference(frame.erased))
        if self.forgotten.starts or self.forgotten.marks or self._texts:
            content, extents = b"".join(pieces(frame)), frame.extents()
            starts = self._starts(range(position, position + len(frame.sizes)))
            for index in set(indexes).difference(frame.lost):
                record, at = content[slice(*extents[index])], position + index
                if self.is_old(record, at):
                    found[first + index] = OLD
                elif self._texts.is_in(record) or _begins_so(record, starts.get(at, ())):
                    found[first + index] = RECORD
        for index in indexes:
            if self.knows(frame.fingerprint(index), position + index):
                found.setdefault(first + index, RECORD)
        if not is_clear and (secrets := self.tombstones.secrets(whole_words=True)):
            found |= dict.fromkeys(holders(evidence, secrets, frame, pieces), SECRET)
        return found

    def against_tail(self, tail: bytes, position: int) -> str | None:
        """Why a half-written line must go."""
        if (secrets := self.tombstones.secrets()) and secrets.is_in(tail):
            return SECRET
        starts = self._starts(range(position, position + 1)).get(position, ())
        is_known = self.knows(sha256(tail).digest(), position) or _begins_so(tail, starts)
        return RECORD if is_known or self._texts.is_in(tail) else None

    def _starts(self, positions: range) -> dict[int, list[tuple[int, bytes]]]:
        found: dict[int, list[tuple[int, bytes]]] = {}
        for position, size, digest in self.forgotten.starts:
            if position in positions:
                found.setdefault(position, []).append((size, digest))
        return found

    def is_old(self, record: bytes, position: int) -> bool:
        if not self.forgotten.marks:
            return False
        if self._framing == WHOLE:  # Whatever was changed in it, it still says what it did.
            return lines.mark_of_name(self._name) in self.forgotten.marks
        if self._framing == DOCUMENT:
            return self.abridged(record) != record
        if old := lines.is_old(self.forgotten, record, position):
            self._look_for_directory(record)
        return old

    def abridged(self, document: bytes) -> bytes | None:
        self._look_for_directory(document)
        return lines.abridged(self.forgotten, document) if self.forgotten.marks else document

    def _look_for_directory(self, record: bytes) -> None:
        """Some runtimes name it only in their first line, and new work must be found by it."""
        if self.directory is None:
            for _, text in self._directory.found(record):
                with suppress(ValueError):
                    self.directory = json.loads(b'"%b"' % text)

    def news_among(self, records: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        """Of Records and their positions, those that hold something that was not forgotten."""
        for position, record in records:
            if not record.strip() or self.knows(sha256(record).digest(), position):
                continue
            if self._framing == DOCUMENT:
                if rest := self.abridged(record):
                    yield position, rest
            elif not self.is_old(record, position):
                yield position, record

    def remember(
        self, evidence: Evidence, frame: StoredFrame, position: int, doomed: dict[int, str]
    ) -> None:
        """Keep their fingerprints, by which their holes are compared with a file or an archive."""
        news = Forgotten()
        for record_id, reason in doomed.items():
            holder = frame if record_id >= frame.first_record_id else evidence.frame(record_id)
            fingerprint = holder.fingerprint(index := record_id - holder.first_record_id)
            if reason == OLD and self.forgotten.horizon:
                fingerprint = placed(fingerprint, position + index)
            news.fingerprints.add(fingerprint)
        if doomed and self.tombstones.add(self.session_id, news):
            self.forgotten = self.forgotten | news


def _begins_so(record: bytes, starts: Iterable[tuple[int, bytes]]) -> bool:
    return any(
        sha256(record.removeprefix(BOM_UTF8)[:size]).digest() == digest for size, digest in starts
    )
