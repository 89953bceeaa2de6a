"""What `forget` takes from the ledger: named records, published copies, and what holds a secret."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tracekeep.errors import DamagedError, TracekeepError
from tracekeep.evidence import seals
from tracekeep.evidence.store import Source
from tracekeep.folder import LEDGER_FILE, printable
from tracekeep.keep.forget.plan import Plan
from tracekeep.ledger import ErasedError, Ledger, LedgerAdmin, LedgerReader
from tracekeep.ledger.admin.erasure import Erased
from tracekeep.ledger.client.spool import PREFIX, SPANS, files_in
from tracekeep.ledger.storage.location import is_attached, name_of
from tracekeep.model.ids import FIRST_LEDGER_RECORD, native_id_of
from tracekeep.model.names import SEALS, published_cycles
from tracekeep.query.records import find_record
from tracekeep.secrets.matching import Matcher
from tracekeep.sync.report import FileProblem

_CYCLES = "cycle > ?1 AND cycle < ?1 || ':'"
_HASHES = re.compile(r"[0-9a-f]{64}").findall


def send_spooled(folder: Path) -> None:
    """What waits for the folder's ledger can be erased only once it is there."""
    if files_in(folder, PREFIX, ".jsonl", SPANS):
        # A ledger that takes nothing must not keep anything in the archive.
        with suppress(TracekeepError), Ledger(folder) as ledger:
            ledger.spans.flush()
            ledger.flush()


class LedgerErasure:
    """The index must be current: it says which records there are."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.index, self.folder = plan, plan.index, plan.evidence.path.parent
        if is_attached(self.folder):  # Out of reach, it may hold copies that the index lacks.
            LedgerReader(self.folder).close()
        # By their ids as Records: two owners may use one UUID.
        self.uuids: dict[int, str] = {}
        self.content: set[str] = set()
        self.failed: list[FileProblem] = []
        self._has_secret = False

    def __bool__(self) -> bool:
        return bool(self.uuids or self.content)

    @contextmanager
    def _unless_damaged(self) -> Iterator[None]:
        """A damaged ledger must not keep anything in the archive."""
        try:
            yield
        except DamagedError as error:
            if error.path.name != LEDGER_FILE:
                raise
            problem = f"it is damaged, and may still hold what was to be forgotten: {error.how}"
            self.failed[:] = [FileProblem(printable(str(error.path)), problem)]

    def _add(self, where: str, bindings: Iterable[Sequence[str | int]]) -> None:
        query = f"SELECT record_id, uuid FROM _trace_records WHERE body NOT NULL AND {where}"
        self.uuids.update(self.index.executemany(query, bindings))

    def add_named(self, names: Iterable[str | int]) -> None:
        """Records by their ids as Records, or by their ledger ids or the start of those."""
        self._add("record_id = ?", zip(find_record(self.index, name) for name in names))

    def add_content(self, digests: Iterable[str]) -> None:
        for digest in digests:
            with self._unless_damaged(), Ledger(self.folder) as ledger, suppress(ErasedError):
                ledger.content(digest.lower())
                self.content.add(digest.lower())

    def add_published(self) -> None:
        """The plan's cycles, and what was published from its Sessions, Sources and Records."""
        sessions = self.plan.sessions
        cycles = [each.native_id.split("/", 1) for each in sessions if each.runtime == "ledger"]
        self._add("agent_id = ? AND cycle = ?", cycles)
        self._add(_CYCLES, [(published_cycles(each.runtime, each.native_id),) for each in sessions])
        self._add_published_lines()

    def _add_published_lines(self) -> None:
        """Add what cites an erased line, unless its Session keeps that line in another Source."""
        evidence, plan = self.plan.evidence, self.plan
        going = {session.session_id for session in plan.sessions}
        cited: dict[Source, set[bytes]] = defaultdict(set)
        for frame, indexes in evidence.by_frame(plan.records):
            cited[evidence.source(frame.source_id)].update(map(frame.fingerprint, indexes))
        for source in plan.sources.values():
            if source.session_id not in going:
                cited[source].update(evidence.fingerprints(source.generation_id))
        for source, fingerprints in cited.items():
            if bodies := self._published(source):
                lines = fingerprints.difference(self._kept(source))
                hashes = {each.hex() for each in (*lines, *self._commitments(source, lines))}
                self._add(
                    "record_id = ?", [(r,) for r, body in bodies if hashes & {*_HASHES(body)}]
                )

    def _published(self, source: Source) -> list[tuple[int, str]]:
        query = f"SELECT record_id, body FROM _trace_records WHERE body NOT NULL AND {_CYCLES}"
        names = {source.key, native_id_of(source.key)} if source.key else ()
        return list(
            self.index.executemany(query, [(published_cycles(source.runtime, n),) for n in names])
        )

    def _commitments(self, source: Source, fingerprints: set[bytes]) -> Iterator[bytes]:
        """A Record that holds a secret is cited by its commitment."""
        evidence = self.plan.evidence
        for frame in evidence.frames(evidence.sources_of(source.session_id)):
            sealed = enumerate(seals.commitments_of(evidence, frame.first_record_id))
            yield from (each for index, each in sealed if frame.fingerprint(index) in fingerprints)

    def _kept(self, source: Source) -> Iterator[bytes]:
        evidence, going = self.plan.evidence, self.plan.sources
        staying = (s for s in evidence.sources_of(source.session_id) if s.source_id not in going)
        for frame in evidence.frames(staying):
            for index in frame.unerased:
                if frame.first_record_id + index not in self.plan.records:
                    yield frame.fingerprint(index)

    def add_matches(self, secrets: list[str]) -> None:
        self._has_secret = True
        with self._unless_damaged(), LedgerAdmin(self.folder) as admin:
            for found in map(admin.find, secrets):
                ids = (FIRST_LEDGER_RECORD + each for each in found.sequences)
                self.uuids.update(zip(ids, found.record_ids, strict=True))
                self.content.update(found.content)

    def carry_out(self) -> Erased:
        # A secret may lie in free pages, if an earlier `forget` died before it rewrote them.
        if self or (self._has_secret and not is_attached(self.folder)):
            with self._unless_damaged(), LedgerAdmin(self.folder) as admin:
                sequences = sorted(record_id - FIRST_LEDGER_RECORD for record_id in self.uuids)
                return admin.erase(sequences, sorted(self.content), reason="forget")
        return Erased([], [])

    def what_is_left(self, secrets: list[str], matcher: Matcher) -> Iterator[FileProblem]:
        name = name_of(self.folder)
        with self._unless_damaged(), LedgerAdmin(self.folder) as admin:
            for found in map(admin.find, secrets):
                if left := ", ".join([*found.record_ids, *found.content][:10]):
                    yield FileProblem(name, f"it still holds the secret, in {left}")
            with LedgerReader(self.folder) as ledger:
                names = {n for each in ledger.records() for n in (each.agent_name, each.session_id)}
            if any(matcher.is_in(each.encode()) for each in names - {SEALS}):
                problem = (
                    "the secret is in an agent's name or a cycle's id, which it keeps for good"
                )
                yield FileProblem(name, problem)
