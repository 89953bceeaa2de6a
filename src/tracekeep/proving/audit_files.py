"""Checking the runtimes' files against the archive: as they are now, and as syncs found them."""

import os
from collections.abc import Iterator
from itertools import zip_longest

from tracekeep.evidence import seals
from tracekeep.evidence.compare import shared_prefix
from tracekeep.evidence.files import LINES, READ_ERRORS, WHOLE, open_decoded, signature
from tracekeep.evidence.frames import FINGERPRINT_BYTES
from tracekeep.evidence.store import PRESENT, REPLACED, Evidence, Place, Source
from tracekeep.folder import printable
from tracekeep.proving import findings
from tracekeep.proving.findings import AuditReport, Finding
from tracekeep.runtimes.registry import runtimes

_MEANING = {
    findings.EDITED: "sealed history was edited",
    findings.CUT: "sealed history was cut",
    findings.CHANGED: "it changed, as its runtime may do; the cause is unknown",
}


class FileAudit:
    def __init__(self, evidence: Evidence, report: AuditReport) -> None:
        self.evidence, self.report = evidence, report
        self.sources = {source.source_id: source for source in evidence.sources()}

    def findings(self) -> Iterator[Finding]:
        for entry in seals.entries(
            self.evidence, "kind IN (?, ?)", seals.REWRITTEN, seals.DISPLACED
        ):
            if source := self.sources.get(entry.data["source_id"]):
                yield from self._noted(source, entry)
        for source in self.sources.values():
            places = self.evidence.places(source.source_id)
            there = [
                place
                for place in places
                if place.missing != REPLACED and os.path.isfile(place.path)
            ]
            for place in there:
                yield from self._live(source, place)
            if not there and places[0].missing != REPLACED:
                yield self._absent(source, places[0])

    def _noted(self, source: Source, entry: seals.Entry) -> Iterator[Finding]:
        """A change that a sync saw."""
        query = "SELECT path FROM journal WHERE entry_id = ?"
        noted = self.evidence.db.execute(query, (entry.entry_id,)).get
        path = os.fsdecode(noted) if noted else self.evidence.places(source.source_id)[0].path
        successor = (
            entry.data.get("to")
            or self.evidence.db.execute(
                "SELECT generation_id FROM paths JOIN sources USING (source_id)"
                " WHERE path = ? AND source_id != ? AND session_id IS ? ORDER BY source_id LIMIT 1",
                (noted, source.source_id, source.session_id),
            ).get
        )
        yield from self._difference(source, path, entry.data["from"], successor)

    def _difference(
        self, source: Source, path: str, before: int, after: int | None
    ) -> Iterator[Finding]:
        later = self.evidence.fingerprints(after) if after else iter(())
        for position, (old, new) in enumerate(
            zip_longest(self.evidence.fingerprints(before), later)
        ):
            if old is None:
                return
            if old != new and not (new and bytes(FINGERPRINT_BYTES) in (old, new)):
                if not (after and new and self._only_went_on(before, after, position)):
                    yield self._change(source, path, before, position, cut=new is None)
                return

    def _only_went_on(self, before: int, after: int, position: int) -> bool:
        """Whether a last line that had no newline yet merely grew, which is an append."""
        if not self._is_open_line(before, position):
            return False
        old, new = (self._record_at(generation, position) for generation in (before, after))
        return old is not None and new is not None and new.startswith(old)

    def _is_open_line(self, generation_id: int, position: int) -> bool:
        query = "SELECT unterminated AND records = ? + 1 FROM generations WHERE generation_id = ?"
        return bool(self.evidence.db.execute(query, (position, generation_id)).get)

    def _record_at(self, generation_id: int, position: int) -> bytes | None:
        run = self.evidence.runs(generation_id, position)[0]
        return self.evidence.record(run.first_record_id + position - run.position)

    def _live(self, source: Source, place: Place) -> Iterator[Finding]:
        self.report.files += 1
        try:
            if source.framing not in (LINES, WHOLE):
                if self._was_touched(place):
                    yield self._change(source, place.path, source.generation_id, None, cut=False)
                return
            shared = shared_prefix(self.evidence, source, place.path, sample=False)
            if shared.records >= place.records:
                return
            with open_decoded(place.path, shared.size) as stream:
                rest = b"" if shared.unterminated else stream.readline(1 << 26)
        except READ_ERRORS as error:
            message = f"it cannot be read: {getattr(error, 'strerror', None) or error}"
            yield Finding(
                f"{source.source_id}", findings.UNREADABLE, printable(place.path), None, message
            )
            return
        sealed = self._record_at(source.generation_id, shared.records) or b""
        open_line = self._is_open_line(source.generation_id, shared.records)
        if not (open_line and sealed and rest.startswith(sealed)):
            yield self._change(
                source, place.path, source.generation_id, shared.records, sealed.startswith(rest)
            )

    def _was_touched(self, place: Place) -> bool:
        query = "SELECT signature FROM paths WHERE path = ? AND missing = ?"
        noted = self.evidence.db.execute(query, (os.fsencode(place.path), PRESENT)).get
        return noted is not None and not noted.startswith(signature(os.stat(place.path)))

    def _absent(self, source: Source, place: Place) -> Finding:
        """A deletion, unless the file has turned up elsewhere under its name, and differs."""
        moved = self.evidence.sources(
            "session_id = ? AND name = ? AND source_id > ?",
            source.session_id,
            source.name,
            source.source_id,
        )
        for other in moved[:1]:
            path = self.evidence.places(other.source_id)[0].path
            for finding in self._difference(
                source, path, source.generation_id, other.generation_id
            ):
                return finding
        message = "it was deleted or moved; the cause is unknown, and the archive has it"
        return Finding(
            f"{source.source_id}", findings.DELETED, printable(place.path), None, message
        )

    def _change(
        self, source: Source, path: str, generation_id: int, position: int | None, cut: bool
    ) -> Finding:
        runtime = runtimes().get(source.runtime)
        kind = findings.CUT if cut else findings.EDITED
        if runtime is None or not runtime.is_append_only(source.kind, source.framing):
            kind = findings.CHANGED
        line = None if position is None else position + 1
        return Finding(f"{generation_id}.{line or 0}", kind, printable(path), line, _MEANING[kind])
