"""Checking a proof of raw Records. It needs the proof and a pinned key, and nothing else.

1. The signature on the header holds.
2. The ledger's proof of each note and seal verifies under the pinned key, and shows one.
3. Each frame's leaf leads to its seal's root, and is of the Session that the header names.
4. The frame's Records, shown or hidden, give the leaf's digest.
5. The file ends where it says that it does.
6. Every Record in scope is shown, or a note says that it was forgotten.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct

from tracekeep.evidence import journal, seals
from tracekeep.ledger.errors import VerificationError
from tracekeep.ledger.signing.merkle import HASH_BYTES, check_inclusion, leaf_hash
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.verifying import verifier
from tracekeep.ledger.verifying.lines import Line
from tracekeep.ledger.verifying.reader import UNREADABLE, ProofReader, Stop
from tracekeep.ledger.verifying.report import LEVELS, Fault, Level, Report
from tracekeep.model.ids import native_id_of
from tracekeep.model.names import OWN_CYCLES, SEALS
from tracekeep.proving.sessions import lines
from tracekeep.proving.sessions.scope import Ranges, SessionScope

T = TypeVar("T")

_UNNAMED = "That some lines are this Session's: they were sealed before their file named it."
_REASONS = "Why Records are withheld: whoever hides one can say that it holds a secret."
_SIGNED_SCOPE = "That the scope has no other Records than these: that is the key holder's word."
_UNSIGNED_SCOPE = "That the scope has no other Records than these: anyone may have chosen them."
_MOST_RECORDS = 2**53


class ProvenSource(Struct):
    """The lines of one file that are shown, as ranges counted from 1."""

    name: str
    source_id: int
    # From this line on, they were sealed only after the file had been rewritten.
    rewritten_from: int | None = None
    lines: list[tuple[int, int]] = []
    # The last line that the proof shows to exist.
    known: int = 0

    def gaps(self) -> list[tuple[int, int]]:
        """The lines up to there that are not shown. Anyone who holds a proof can hide more."""
        return list(Ranges(self.lines).gaps(self.known))


class SessionReport(Struct):
    ok: bool = False
    faults: list[Fault] = []
    # It lacks what `missing` lists, and passes only if that was asked for.
    partial: bool = False
    missing: list[Fault] = []
    runtime: str = ""
    session: str = ""
    scope: str = ""
    # If not, anyone may have written `scope`, and left out whole files or their last lines.
    scope_signed: bool = False
    # Those in scope that are shown, withheld, and forgotten under a signed note.
    records: int = 0
    withheld: int = 0
    forgotten: int = 0
    sources: list[ProvenSource] = []
    # The log's time of the latest seal, and the report on each seal's own proof.
    sealed_at: int = 0
    seals: list[Report] = []
    # When anchors that the verifier trusts show all of it to have existed.
    anchored_at: int | None = None
    # The highest that every seal reaches.
    level: Level | None = None
    not_checked: list[str] = []


class SessionVerificationError(VerificationError):
    """A proof of raw Records has failed. Its `report` is a `SessionReport`."""

    report: SessionReport  # type: ignore[assignment]

    def __init__(self, report: SessionReport) -> None:
        super().__init__(Report(faults=report.faults))
        self.report = report


class ProvenLine(NamedTuple):
    leaf: seals.Leaf
    offset: int
    content: bytes


class _Seal(Struct):
    root: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    leaves: int
    signed_scopes: bool = False


class _Note(Struct):
    record_ids: list[int]


def verify_lines(
    proof: Iterable[bytes], pinned: verifier.Pinned, keep: list[ProvenLine] | None
) -> SessionReport:
    """Check the proof, or raise `SessionVerificationError`."""
    report = SessionReport()
    with suppress(Stop):
        _Check(ProofReader(proof, report.faults), pinned, keep, report).run()
    if report.faults:
        report.ok, report.level, report.anchored_at = False, None, None
        raise SessionVerificationError(report)
    return report


class _Check:
    def __init__(
        self,
        reader: ProofReader,
        pinned: verifier.Pinned,
        keep: list[ProvenLine] | None,
        report: SessionReport,
    ) -> None:
        self._reader, self._fatal = reader, reader.fatal
        self._pinned, self._keep, self._report = pinned, keep, report
        self._lines: Iterator[Line] = reader.body(lines.BodyLine)
        self._last_frame = 0
        self._sources: dict[int, ProvenSource] = {}
        # By Source: the lines that are shown, and those that are shown or hidden but in scope.
        self._lines_of: dict[int, tuple[Ranges, Ranges]] = {}
        self._notes: list[Report] = []
        self._named_sources: set[int] = set()

    def run(self) -> None:
        report, header = self._report, self._reader.header(lines.Header, lines.VERSION)
        report.runtime, report.session, report.scope = header.runtime, header.session, header.scope
        self._scope = SessionScope(header, self._pinned.keys or (), self._reader)
        while isinstance(line := self._next(), lines.Forgotten):
            self._forgotten(line)
        while isinstance(line, lines.Seal):
            seal = self._seal(line)
            if not isinstance(line := self._next(), lines.Frame):
                raise self._fatal("removed", "no frame follows the seal")
            while isinstance(line, lines.Frame):
                self._frame(line, seal)
                line = self._next()
        if line is not None:
            raise self._fatal("inserted", "this line is out of place")
        if not report.seals:
            raise self._fatal("removed", "the proof holds no Record")
        self._reader.number = None
        self._judge_scope()
        self._summarise()

    def _next(self) -> Line | None:
        """Return the next line, or None at the proof's end."""
        line = next(self._lines, None)
        if self._report.faults:
            raise Stop
        if line is None and not self._reader.ended:
            raise self._fatal("cut_tail", "the file ends before its last line")
        return line

    def _judge_scope(self) -> None:
        report, scope = self._report, self._scope
        # Several archives may share a log, and each numbers its own Records.
        if {each.agent_id for each in self._notes} - {each.agent_id for each in report.seals}:
            raise self._fatal("wrong_log", "a note is of another archive than its seals")
        logs = {Verifier.parse(each.key).name for each in report.seals if each.key}
        if scope.signer and scope.signer.name not in logs:
            raise self._fatal("wrong_log", "its scope was signed by another log than its seals")
        for source_id, source in self._sources.items():
            shown, covered = self._lines_of[source_id]
            source.lines = list(shown)
            scope.file(source.name, covered, source.known)
        scope.finish()
        report.missing = self._reader.judge_missing(partial=self._pinned.partial)
        report.partial, report.scope_signed = bool(report.missing), scope.signer is not None
        report.withheld, report.forgotten = scope.withheld, scope.forgotten

    def _summarise(self) -> None:
        report = self._report
        report.ok, report.sources = True, list(self._sources.values())
        report.level = min((each.level or LEVELS[0] for each in report.seals), key=LEVELS.index)
        times = [[a.time for a in each.anchors if a.covers_scope] for each in report.seals]
        report.anchored_at = max(map(min, times)) if all(times) else None
        report.not_checked = [
            "That the Records are true, or were never changed before they were sealed.",
            _SIGNED_SCOPE if report.scope_signed else _UNSIGNED_SCOPE,
            *([_REASONS] if report.withheld else []),
            *([_UNNAMED] if self._sources.keys() - self._named_sources else []),
            *self._reader.not_checked(),
            *dict.fromkeys(note for each in report.seals for note in each.not_checked),
        ]

    def _forgotten(self, line: lines.Forgotten) -> None:
        opened, note = self._logged(
            line.proof, verifier.Pinned(self._pinned.keys), journal.FORGOTTEN, _Note
        )
        self._notes.append(opened.report)
        self._scope.noted_as_forgotten.update(note.record_ids)

    def _seal(self, line: lines.Seal) -> _Seal:
        pinned = self._pinned._replace(partial=False)
        opened, seal = self._logged(line.proof, pinned, journal.SEAL, _Seal)
        self._report.seals.append(opened.report)
        self._report.sealed_at = max(self._report.sealed_at, opened.records[0].logged_at)
        self._scope.needs_signature |= seal.signed_scopes
        return seal

    def _logged(
        self, proof: str, pinned: verifier.Pinned, kind: str, shape: type[T]
    ) -> tuple[verifier.Opened, T]:
        """Check the ledger's proof of one entry of an archive's journal, and read its data."""
        holdings, what = verifier.Holdings(), "seal" if kind == journal.SEAL else "note"
        try:
            verified = verifier.verify_lines(proof.encode().split(b"\n"), pinned, holdings)
        except VerificationError as error:
            fault = error.report.faults[0]
            found = "removed" if fault.kind == "incomplete" else fault.kind  # No option accepts it.
            raise self._fatal(found, f"in the {what}'s own proof, {fault.message}") from None
        opened = holdings.opened(verified)
        bodies = [msgspec.json.decode(each.body or b"{}") for each in opened.records]
        claim = (SEALS, OWN_CYCLES + kind)
        if len(bodies) != 1 or (bodies[0].get("session_id"), bodies[0].get("label")) != claim:
            raise self._fatal("wrong_log", f"the ledger's record here is not a {what}")
        try:
            return opened, msgspec.convert(bodies[0].get("data"), shape)
        except msgspec.ValidationError as error:
            raise self._fatal("malformed", f"the {what} cannot be read: {error}") from None

    def _leaf(self, line: lines.Frame, seal: _Seal) -> seals.Leaf:
        encoded, root = line.leaf.encode(), bytes.fromhex(seal.root)
        if not check_inclusion(leaf_hash(encoded), line.index, seal.leaves, line.path, root):
            raise self._fatal("wrong_root", "this frame is not in the seal")
        try:
            leaf = msgspec.json.decode(encoded, type=seals.Leaf)
        except UNREADABLE as error:
            raise self._fatal("malformed", f"the frame's leaf cannot be read: {error}") from None
        numbers = (leaf.first_record_id, leaf.records - 1, leaf.position, leaf.source_id)
        if not all(0 <= number < _MOST_RECORDS for number in numbers):
            raise self._fatal("malformed", "the frame's leaf has a number that cannot be")
        return leaf

    def _frame(self, line: lines.Frame, seal: _Seal) -> None:
        leaf, report = self._leaf(line, seal), self._report
        # A file's first lines may have been sealed before it named its Session.
        owner = leaf.session or report.session
        if leaf.runtime != report.runtime or report.session not in (owner, native_id_of(owner)):
            message = f"this frame is of {leaf.runtime} Session {leaf.session}"
            raise self._fatal("wrong_log", message)
        if leaf.first_record_id <= self._last_frame:
            raise self._fatal("inserted", "this frame is out of order, or in the proof twice")
        self._last_frame = leaf.first_record_id + leaf.records - 1
        if leaf.session:
            self._named_sources.add(leaf.source_id)
        source = self._source(leaf)
        source.known = leaf.position + leaf.records  # A later generation may be the shorter.
        began, commitments = self._reader.number, bytearray()
        while (offset := len(commitments) // HASH_BYTES) < leaf.records:
            commitments += self._record(self._next(), leaf, offset)
        if seals.digest_of([bytes(commitments)]) != leaf.digest:
            first, last = leaf.position + 1, leaf.position + leaf.records
            self._reader.number = began
            raise self._fatal("edited", f"lines {first} to {last} of {leaf.name} are not as sealed")

    def _record(self, line: Line | None, leaf: seals.Leaf, offset: int) -> bytes:
        """Return the commitments that the line stands for."""
        record_id, number = leaf.first_record_id + offset, leaf.position + offset + 1
        if isinstance(line, lines.Hidden):
            for more in range(len(line.commitments) // HASH_BYTES):
                place = f"line {number + more} of {leaf.name}"
                if self._scope.hidden(record_id + more, line.reason, place):
                    self._account_for(leaf, number + more)
            return line.commitments
        if not isinstance(line, lines.Shown):
            raise self._fatal("removed", f"line {number} of {leaf.name} is missing")
        content = line.data()
        self._scope.shown(record_id)
        self._account_for(leaf, number)
        self._lines_of[leaf.source_id][0].add(number)
        self._report.records += 1
        if self._keep is not None:
            self._keep.append(ProvenLine(leaf, offset, content))
        return seals.commitment(line.salt, sha256(content).digest())

    def _source(self, leaf: seals.Leaf) -> ProvenSource:
        """A generation shares the lines before the change with the one before it."""
        source = self._sources.setdefault(leaf.source_id, ProvenSource(leaf.name, leaf.source_id))
        self._lines_of.setdefault(leaf.source_id, (Ranges(), Ranges()))
        if leaf.generation > 1:
            first_line = leaf.position + 1
            source.rewritten_from = min(source.rewritten_from or first_line, first_line)
        return source

    def _account_for(self, leaf: seals.Leaf, number: int) -> None:
        covered = self._lines_of[leaf.source_id][1]
        if covered.last >= number:
            raise self._fatal("inserted", f"two versions of {leaf.name} are mixed")
        covered.add(number)
