"""Checking a proof of raw Records. It needs the proof and a pinned key, and nothing else.

1. Each seal's ledger proof verifies under the pinned key, and shows a seal.
2. Each frame's leaf leads to that seal's root, and is of the Session that the header names.
3. The frame's Records, shown or hidden, give the leaf's digest.
4. The file ends where it says that it does.
"""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tracekeep.errors import TracekeepError
from tracekeep.evidence import seals
from tracekeep.ledger import Fault, Opened, Report, VerificationError
from tracekeep.ledger.merkle import HASH_BYTES, check_inclusion, leaf_hash
from tracekeep.ledger.report import LEVELS, FaultKind, Level
from tracekeep.model.names import OWN_CYCLES, SEALS
from tracekeep.proving import session_lines as lines

_UNNAMED = "That some lines are this Session's: they were sealed before their file named it."
_decode = msgspec.json.Decoder(lines.Line).decode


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
        ends = [0, *(last for _, last in self.lines)]
        starts = [*(first for first, _ in self.lines), self.known + 1]
        return [
            (end + 1, start - 1) for end, start in zip(ends, starts, strict=True) if start > end + 1
        ]


class SessionReport(Struct):
    ok: bool = False
    faults: list[Fault] = []
    runtime: str = ""
    session: str = ""
    # The prover's word, which no signature covers.
    scope: str = ""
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


class SessionVerificationError(TracekeepError):
    """A proof of raw Records did not verify. `report.faults` says where and how."""

    def __init__(self, report: SessionReport) -> None:
        super().__init__(str(report.faults[0]))
        self.report = report


class ProvenLine(NamedTuple):
    leaf: seals.Leaf
    offset: int
    content: bytes


class _Seal(Struct):
    root: str
    leaves: int


def verify_lines(
    proof: Iterable[bytes], open_seal: Callable[[bytes], Opened], keep: list[ProvenLine] | None
) -> SessionReport:
    """Check the proof, or raise. `open_seal` checks a ledger proof against the caller's trust."""
    check = _Check(proof, open_seal, keep)
    check.run()
    return check.report


class _Check:
    def __init__(
        self,
        proof: Iterable[bytes],
        open_seal: Callable[[bytes], Opened],
        keep: list[ProvenLine] | None,
    ) -> None:
        self.report = SessionReport()
        self._open_seal, self._keep = open_seal, keep
        self._number, self._has_unnamed = 0, False
        self._lines = self._decoded(proof)
        self._last_frame = 0
        self._sources: dict[int, ProvenSource] = {}

    def run(self) -> None:
        report, header, seal = self.report, self._next(), None
        if not isinstance(header, lines.Header):
            raise self._fault("malformed", "the first line is no header")
        if header.version != lines.VERSION:
            raise self._fault("unverifiable", f"format {header.version} is from another release")
        report.runtime, report.session, report.scope = header.runtime, header.session, header.scope
        while not isinstance(line := self._next(), lines.End):
            if isinstance(line, lines.Seal):
                seal = self._seal(line)
            elif isinstance(line, lines.Frame) and seal is not None:
                self._frame(line, seal)
            else:
                raise self._fault("inserted", "this line is out of place")
        if next(self._lines, None) is not None:
            raise self._fault("inserted", "there is more after the end")
        if not self._last_frame:
            raise self._fault("removed", "the proof holds no Record")
        report.ok, report.sources = True, list(self._sources.values())
        report.level = min((each.level or LEVELS[0] for each in report.seals), key=LEVELS.index)
        times = [[a.time for a in each.anchors if a.covers_scope] for each in report.seals]
        report.anchored_at = max(map(min, times)) if all(times) else None
        report.not_checked = [
            "That the Records are true, or were never changed before they were sealed.",
            "That the Session has no other Records than these: the scope is the prover's word.",
            *[_UNNAMED] * self._has_unnamed,
            *dict.fromkeys(note for each in report.seals for note in each.not_checked),
        ]

    def _seal(self, line: lines.Seal) -> _Seal:
        try:
            opened = self._open_seal(line.proof.encode())
        except VerificationError as error:
            fault = error.report.faults[0]
            raise self._fault(fault.kind, f"in the seal's own proof, {fault.message}") from None
        bodies = [msgspec.json.decode(each.body or b"{}") for each in opened.records]
        claim = (SEALS, OWN_CYCLES + seals.SEAL)
        if len(bodies) != 1 or (bodies[0].get("session_id"), bodies[0].get("label")) != claim:
            raise self._fault("wrong_log", "the ledger's record here is not a seal")
        self.report.seals.append(opened.report)
        self.report.sealed_at = max(self.report.sealed_at, opened.records[0].logged_at)
        try:
            return msgspec.convert(bodies[0].get("data"), _Seal)
        except msgspec.ValidationError as error:
            raise self._fault("malformed", f"the seal cannot be read: {error}") from None

    def _frame(self, line: lines.Frame, seal: _Seal) -> None:
        encoded, report = line.leaf.encode(), self.report
        try:
            root = bytes.fromhex(seal.root)
            included = check_inclusion(leaf_hash(encoded), line.index, seal.leaves, line.path, root)
            leaf = msgspec.json.decode(encoded, type=seals.Leaf) if included else None
        except (ValueError, msgspec.DecodeError):
            leaf = None
        if leaf is None:
            raise self._fault("wrong_root", "this frame is not in the seal")
        # A file's first lines may have been sealed before it named its Session.
        owner = leaf.session or report.session
        if leaf.runtime != report.runtime or report.session not in (owner, owner.partition("@")[0]):
            raise self._fault(
                "wrong_log", f"this frame is of {leaf.runtime} Session {leaf.session}"
            )
        if leaf.first_record_id <= self._last_frame:
            raise self._fault("inserted", "this frame is out of order, or in the proof twice")
        self._has_unnamed |= leaf.session is None
        self._last_frame = leaf.first_record_id
        source = self._source(leaf)
        source.known = max(source.known, leaf.position + leaf.records)
        began, commitments = self._number, bytearray()
        while (offset := len(commitments) // HASH_BYTES) < leaf.records:
            commitments += self._record(self._next(), leaf, offset)
        if seals.digest_of([bytes(commitments)]) != leaf.digest:
            first, last = leaf.position + 1, leaf.position + leaf.records
            self._number = began
            raise self._fault("edited", f"lines {first} to {last} of {leaf.name} are not as sealed")

    def _record(self, line: lines.Line, leaf: seals.Leaf, offset: int) -> bytes:
        report = self.report
        if (
            isinstance(line, lines.Hidden)
            and line.commitments
            and not len(line.commitments) % HASH_BYTES
        ):
            count = len(line.commitments) // HASH_BYTES
            report.withheld += count * (line.reason == lines.SECRET)
            report.forgotten += count * (line.reason == lines.FORGOTTEN)
            return line.commitments
        if not isinstance(line, lines.Shown):
            raise self._fault(
                "removed", f"line {leaf.position + offset + 1} of {leaf.name} is missing"
            )
        if (line.text is None) == (line.base64 is None):
            raise self._fault("malformed", "a Record has either text or base64")
        content = line.base64 if line.text is None else line.text.encode()
        assert content is not None
        self._note(leaf, leaf.position + offset + 1)
        if self._keep is not None:
            self._keep.append(ProvenLine(leaf, offset, content))
        return seals.commitment(line.salt, sha256(content).digest())

    def _source(self, leaf: seals.Leaf) -> ProvenSource:
        """A generation shares the lines before the change with the one before it."""
        source = self._sources.setdefault(leaf.source_id, ProvenSource(leaf.name, leaf.source_id))
        if leaf.generation > 1:
            source.rewritten_from = min(
                source.rewritten_from or leaf.position + 1, leaf.position + 1
            )
        return source

    def _note(self, leaf: seals.Leaf, number: int) -> None:
        self.report.records += 1
        ranges = self._source(leaf).lines
        if ranges and ranges[-1][1] >= number:
            raise self._fault("inserted", f"two versions of {leaf.name} are mixed")
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1] = (ranges[-1][0], number)
        else:
            ranges.append((number, number))

    def _decoded(self, proof: Iterable[bytes]) -> Iterator[lines.Line]:
        for self._number, line in enumerate(proof, 1):
            if line := line.removeprefix(BOM_UTF8).strip():
                try:
                    yield _decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                    raise self._fault("malformed", str(error)) from None

    def _next(self) -> lines.Line:
        line = next(self._lines, None)
        if line is None:
            raise self._fault("cut_tail", "the file ends early")
        return line

    def _fault(self, kind: FaultKind, message: str) -> SessionVerificationError:
        self.report.faults.append(Fault(kind, message, line=self._number))
        return SessionVerificationError(self.report)
