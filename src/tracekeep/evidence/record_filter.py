"""Deciding which Records of a Source were forgotten, before they are stored or afterwards."""

import json
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

from tracekeep.evidence import old_lines
from tracekeep.evidence.files import DOCUMENT, WHOLE
from tracekeep.evidence.finding import Pieces, records_in_frame
from tracekeep.evidence.store import StoredFrame
from tracekeep.evidence.tombstones import OLD, RECORD, SECRET, SESSION, Tombstone, Tombstones
from tracekeep.secrets.matching import Matcher


class RecordFilter:
    """Applies one origin's tombstones to one Source."""

    def __init__(
        self, tombstones: Tombstones, session_id: int | None, framing: str, name: str
    ) -> None:
        self.tombstones, self.tombstone = tombstones, tombstones.of(session_id)
        self._session_id, self._framing, self._name = session_id, framing, name
        self._secrets = list(filter(None, (tombstones.secrets(), tombstones.format_1_secrets())))
        self._texts = Matcher(self.tombstone.texts)
        self._directory = Matcher(self.tombstone.working_directory)
        self._starts: dict[int, list[tuple[int, bytes]]] = defaultdict(list)
        for position, size, digest in self.tombstone.starts:
            self._starts[position].append((size, digest))
        # The position up to which the frames so far were all old saved output.
        self._old_output_end = 0
        # The Session's working folder, once an old line that names it has been seen.
        self.working_directory: str | None = None

    def excluded(self, frame: StoredFrame, position: int, pieces: Pieces) -> dict[int, str]:
        """The ids of the forgotten Records, with the reasons. The frame begins at `position`."""
        first, indexes, found = frame.first_record_id, frame.unerased, dict[int, str]()
        if self.tombstone.permanent:
            return {first + index: SESSION for index in indexes}
        if self.tombstone.is_resumable or self._starts or self._texts:
            records = frame.split(b"".join(pieces(frame)))
            old_output = self._count_old_output(frame, records, position)
            for index in indexes.difference(frame.lost):
                if index < old_output or self._is_old(records[index], position + index):
                    found[first + index] = OLD
                elif self._repeats_erased(records[index], position + index):
                    found[first + index] = RECORD
        for index in indexes:
            if self._has_record(frame.fingerprint(index)):
                found.setdefault(first + index, RECORD)
        for secrets in self._secrets:
            holding = records_in_frame(self.tombstones.evidence, secrets, frame, pieces)
            found |= dict.fromkeys(holding, SECRET)
        return found

    def excludes_tail(self, tail: bytes, position: int) -> str | None:
        """The reason, if a half-written line was forgotten."""
        if any(secrets.is_in(tail) for secrets in self._secrets):
            return SECRET
        is_erased = self._has_record(sha256(tail).digest()) or self._repeats_erased(tail, position)
        return RECORD if is_erased else None

    def seen_before(self, record: bytes, position: int) -> str | None:
        """The reason, if a Record by itself is no sign of new work."""
        if self._framing == DOCUMENT:
            is_old = self.without_old_messages(record) is None
        else:
            outputs = self.tombstone.output_lines
            is_old = bool(outputs) and old_lines.hash_line_at(record, position) in outputs
            is_old = is_old or self._is_old(record, position)
        return OLD if is_old else RECORD if self._has_record(sha256(record).digest()) else None

    def without_old_messages(self, document: bytes) -> bytes | None:
        if not self.tombstone.is_resumable:
            return document
        self._look_for_directory(document)
        return old_lines.without_old_messages(self.tombstone, document)

    def remember(self, holes: Iterable[tuple[bytes, str]]) -> None:
        """Note the fingerprints of Records that were left out, with the reasons."""
        added = Tombstone()
        for fingerprint, reason in holes:
            added.add_hole(fingerprint, reason)
        self.tombstones.add(self._session_id, added)

    def _has_record(self, fingerprint: bytes) -> bool:
        return self.tombstones.has_record(self._session_id, fingerprint)

    def _repeats_erased(self, record: bytes, position: int) -> bool:
        return self._texts.is_in(record) or any(
            sha256(record.removeprefix(BOM_UTF8)[:size]).digest() == digest
            for size, digest in self._starts.get(position, ())
        )

    def _is_old(self, record: bytes, position: int) -> bool:
        if not self.tombstone.is_resumable:
            return False
        if self._framing == WHOLE:  # A changed side file may still hold the old text.
            return old_lines.hash_name(self._name) in self.tombstone.lines
        if self._framing == DOCUMENT:
            return self.without_old_messages(record) != record
        if is_old := old_lines.is_old(self.tombstone, record, position):
            self._look_for_directory(record)
        return is_old

    def _count_old_output(self, frame: StoredFrame, records: list[bytes], position: int) -> int:
        """How many of the frame's first Records are old saved output.

        All saved output begins alike, so a file that differs from an old one before its end is new.
        """
        lines, count = self.tombstone.output_lines, 0
        if not lines or position not in (0, self._old_output_end):
            return 0
        holes = frame.holes
        for index, record in enumerate(records):
            hashed = old_lines.hash_line_at(record, position + index)
            if hashed in self.tombstone.output_ends:
                count = index + 1
            elif not (
                hashed in lines or index in holes or self._has_record(frame.fingerprint(index))
            ):
                self._old_output_end = 0
                return count
        self._old_output_end = position + len(records)
        return len(records)

    def _look_for_directory(self, record: bytes) -> None:
        """Take the working folder from an old line. Some runtimes name it only in their first."""
        if self.working_directory is None:
            for _, text in self._directory.found(record):
                with suppress(ValueError):
                    self.working_directory = json.loads(b'"%b"' % text)
