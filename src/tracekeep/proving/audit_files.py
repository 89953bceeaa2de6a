"""Checking the runtimes' files against the archive: as they are now, and as syncs found them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path

from tracekeep.errors import DamagedError, StoreError
from tracekeep.evidence import journal
from tracekeep.evidence.compare import shared_prefix
from tracekeep.evidence.files import READ_ERRORS, ROWS, file_of, open_decoded
from tracekeep.evidence.frames import ERASED_FINGERPRINT
from tracekeep.evidence.generations import records_of
from tracekeep.evidence.set_aside import set_aside_from
from tracekeep.evidence.store import PRESENT, REPLACED, Evidence, Place, Source
from tracekeep.folder import printable
from tracekeep.proving import findings
from tracekeep.proving.findings import AuditReport, Finding
from tracekeep.runtimes.base import Lines
from tracekeep.runtimes.registry import runtimes

_MEANING = {
    findings.EDITED: "sealed history was edited",
    findings.CUT: "sealed history was cut",
    findings.CHANGED: "it changed, as its runtime may do; the cause is unknown",
    findings.MIGRATED: "its runtime migrated it to a newer layout; the archive has the earlier one",
}


def refuse_if_tampered(folder: Path, session_id: int) -> None:
    """Refuse a Session that a sync found changed, until the user accepts that."""
    with Evidence(folder) as evidence:
        notes = journal.entries(evidence, journal.ACCEPTED)
        accepted = {name for entry in notes for name in entry.data["findings"]}
        sources = evidence.sources_of(session_id)
        for found in FileAudit(evidence, AuditReport(), sources).noted():
            if found.kind in findings.FAILURES and found.id not in accepted:
                raise StoreError(
                    f"{found.path}, line {found.line}: {found.message}."
                    f" If that change is known, run `tracekeep audit --accept {found.id}` first."
                )


def _lines_of_file(path: str) -> Iterator[bytes]:
    with open_decoded(path) as stream:
        yield from stream


def _first_difference(before: Iterable[bytes], after: Iterator[bytes]) -> tuple[int, bool] | None:
    """Return where they first differ, and whether `after` has ended. Holes match anything."""
    holes = 0
    for position, old in enumerate(before):
        if old == ERASED_FINGERPRINT:
            holes += 1
            continue
        new = next(after, None)
        while holes and new not in (old, None):
            new, holes = next(after, None), holes - 1
        holes = 0
        if new not in (old, ERASED_FINGERPRINT):
            return position, new is None
    return None


class FileAudit:
    def __init__(self, evidence: Evidence, report: AuditReport, sources: list[Source]) -> None:
        self.evidence, self.report = evidence, report
        self.sources = {source.source_id: source for source in sources}
        self._by_name: dict[tuple[int | None, str], list[Source]] = {}
        for source in sorted(each for each in sources if each.session_id is not None):
            self._by_name.setdefault((source.session_id, source.name), []).append(source)

    def noted(self) -> Iterator[Finding]:
        for entry in journal.entries(self.evidence, journal.REWRITTEN, journal.DISPLACED):
            if source := self.sources.get(entry.data["source_id"]):
                yield from self._noted(source, entry)

    def findings(self) -> Iterator[Finding]:
        yield from self.noted()
        for source in self.sources.values():
            places = self.evidence.places(source.source_id)
            if places and all(place.origin for place in places):  # Its files are not ours.
                continue
            places = [place for place in places if place.origin is None]
            # A Session that shares its file changes by design, and each version is sealed.
            if source.framing == ROWS or file_of(places[0].path) != places[0].path:
                if places[0].missing != PRESENT or not os.path.isfile(file_of(places[0].path)):
                    yield self._absent(source, places[0])
                continue
            there = [at for at in places if at.missing != REPLACED and os.path.isfile(at.path)]
            for place in there:
                yield from self._live(source, place)
            if not there and places[0].missing != REPLACED:
                yield self._absent(source, places[0])

    def _noted(self, source: Source, entry: journal.Entry) -> Iterator[Finding]:
        """A change that a sync saw."""
        path, successor = (
            entry.path or self.evidence.path_of(source.source_id),
            entry.data.get("to"),
        )
        for other in self.evidence.sources_at(path) if entry.path and not successor else ():
            if other.source_id != source.source_id and other.session_id == source.session_id:
                successor = successor or other.generation_id
        yield from self._difference(source, path, entry.data["from"], successor)

    def _difference(
        self, source: Source, path: str, before: int, after: int | None
    ) -> Iterator[Finding]:
        later = self.evidence.fingerprints(after) if after else iter(())
        if found := _first_difference(self.evidence.fingerprints(before), later):
            position, ended = found
            lines = partial(self._lines, after or 0)
            if after and (migration := self._migration(source, path, before, lines)):
                yield migration
            elif not (after and not ended and self._only_went_on(before, after, position)):
                yield self._change(source, path, before, position, cut=ended)

    def _lines(self, generation_id: int) -> Iterator[bytes | None]:
        return (record for _, record in records_of(self.evidence, generation_id, partial=True))

    def _migration(self, source: Source, path: str, before: int, after: Lines) -> Finding | None:
        """If the file looks migrated by its runtime: that, or an edit that came with it."""
        runtime, found = runtimes().get(source.runtime), None
        if runtime is not None and runtime.is_append_only(source.kind, source.framing):
            with suppress(DamagedError):  # The archive's own audit reports that.
                found = runtime.check_migration(partial(self._lines, before), after)
        if found is None:
            return None
        if found.differs_at is not None:
            return self._change(source, path, before, found.differs_at, found.is_cut)
        kind = findings.MIGRATED
        return Finding(f"{before}.0", kind, printable(path), None, _MEANING[kind])

    def _only_went_on(self, before: int, after: int, position: int) -> bool:
        """Whether a last line that had no newline yet merely grew, which is an append."""
        if not self._is_open_line(before, position):
            return False
        old, new = (self._record_at(generation, position) for generation in (before, after))
        return old is not None and new is not None and new.startswith(old)

    def _is_open_line(self, generation_id: int, position: int) -> bool:
        generation = self.evidence.generation(generation_id)
        return generation.unterminated and generation.records == position + 1

    def _record_at(self, generation_id: int, position: int) -> bytes | None:
        run = self.evidence.runs(generation_id, position)[0]
        with suppress(DamagedError):  # The archive's own audit reports that.
            return self.evidence.record(run.first_record_id + position - run.position)
        return None

    def _live(self, source: Source, place: Place) -> Iterator[Finding]:
        self.report.files += 1
        try:
            shared = shared_prefix(self.evidence, source, place.path, sample=False)
            if shared.records >= place.records or self._is_set_aside(source, place):
                return
            lines = partial(_lines_of_file, place.path)
            if migration := self._migration(source, place.path, source.generation_id, lines):
                yield migration
                return
            sealed = self._record_at(source.generation_id, shared.records)
            if sealed is None:  # A forgotten line, which `restore` leaves out.
                yield from self._beyond_a_hole(source, place)
                return
            with open_decoded(place.path, shared.size) as stream:
                rest = b"" if shared.unterminated else stream.readline(1 << 26)
        except READ_ERRORS as error:
            message = f"it cannot be read: {getattr(error, 'strerror', None) or error}"
            yield Finding(
                f"{source.source_id}", findings.UNREADABLE, printable(place.path), None, message
            )
            return
        open_line = self._is_open_line(source.generation_id, shared.records)
        if not (open_line and sealed and rest.startswith(sealed)):
            yield self._change(
                source, place.path, source.generation_id, shared.records, sealed.startswith(rest)
            )

    def _is_set_aside(self, source: Source, place: Place) -> bool:
        """Whether the runtime has moved all that was sealed, and no sync has seen that yet."""
        return any(
            shared_prefix(self.evidence, source, path, sample=False).records >= place.records
            for path in set_aside_from(place.path)
        )

    def _beyond_a_hole(self, source: Source, place: Place) -> Iterator[Finding]:
        sealed = islice(self.evidence.fingerprints(source.generation_id), place.records)
        with open_decoded(place.path) as stream:
            lines = (sha256(line.removesuffix(b"\n")).digest() for line in stream)
            if found := _first_difference(sealed, lines):
                yield self._change(source, place.path, source.generation_id, *found)

    def _absent(self, source: Source, place: Place) -> Finding:
        """A deletion, unless the file has turned up elsewhere under its name, and differs."""
        alike = self._by_name.get((source.session_id, source.name), ())
        for other in [each for each in alike if each.source_id > source.source_id][:1]:
            path = self.evidence.path_of(other.source_id)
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
