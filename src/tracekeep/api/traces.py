"""The ledger as pages show it: a bounded part at a time, and masked."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from tracekeep.api.cycles import (
    CycleLine,
    CyclePage,
    backwards,
    cycle_line,
    cycle_page,
    first_logged_from,
    read_step,
    settled_lines,
)
from tracekeep.api.folder import OpenFolder
from tracekeep.errors import NotFoundError, StoreError, TracekeepError
from tracekeep.ledger import Anchors, Ledger, Log, open_proof
from tracekeep.ledger.accounts import directory
from tracekeep.ledger.anchors.model import Outcome
from tracekeep.ledger.client.pending import TraceState, Unsettled
from tracekeep.ledger.model import Agent
from tracekeep.ledger.proofs.why import Explanation
from tracekeep.ledger.records.checking import refs_in
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.scoring.model import Score
from tracekeep.ledger.storage.sqlite_store import SqliteStore
from tracekeep.ledger.storage.store import Entry, View
from tracekeep.ledger.verifying.verifier import Opened
from tracekeep.model.names import published_cycles
from tracekeep.query.masked.cycles import CycleSecrets
from tracekeep.query.masked.results import guard, shown
from tracekeep.query.sessions import Session
from tracekeep.secrets import mask_record

CYCLES = 40
_MOST_SCANNED, _SEARCHED_AT_ONCE, _SEARCH_SECONDS = 5000, 200, 2


class PendingPart(NamedTuple):
    """Part of one list of `Ledger.pending`, the latest first."""

    kind: str
    total: int
    steps: list[Unsettled]


class PublishedLoop(NamedTuple):
    loop: int
    agent: str
    agent_id: str
    # Of its cycle's last step.
    position: int
    steps: int
    logged_at: int


class Proof(NamedTuple):
    lines: list[bytes]
    # How many records it shows, and how many it withholds for likely secrets.
    shown: int
    withheld: int


class Traces:
    def __init__(self, log: Log, history: OpenFolder) -> None:
        """`history` is masked, and knows the secrets of the cycles that are indexed."""
        self._where, self._key_file, self._store = log.where, log.key_file, log.store
        self._history = history
        self._scores = lru_cache(8)(self._score)
        self._states = lru_cache(8)(lambda _agent_id: TraceState())
        self._updating = threading.Lock()
        self._secrets = CycleSecrets(log.store, history._owners)
        # A score is masked once, before it is kept. A proof cannot be masked.
        guard(self, self._secrets.owners, but=("score", "proof", "revision"))

    def revision(self) -> tuple[int, ...] | None:
        """It differs after an append, an erasure or any other write. PostgreSQL has none."""
        if isinstance(store := self._store, SqliteStore):
            with suppress(OSError, TracekeepError), store.reading(snapshot=False) as view:
                files = (os.stat(f"{store.path}{ending}") for ending in ("", "-wal"))
                return view.last_sequence(), *(each.st_mtime_ns for each in files)
        return None

    def agents(self, offset: int, limit: int) -> tuple[list[Agent], int]:
        with Ledger(self._where, key_file=self._key_file) as ledger:
            agents = ledger.agents()
        return agents[offset : offset + limit], len(agents)

    def agent(self, agent_id: str) -> Agent:
        with self._store.reading() as view:
            return directory.describe_agent(view, directory.find_agent(view, None, agent_id))

    def key(self) -> str:
        with Ledger(self._where, key_file=self._key_file) as ledger:
            return ledger.key()

    def anchors(self) -> list[Outcome]:
        with Anchors(self._where) as anchors:
            return anchors.status()

    def locate(self, record_id: str) -> tuple[str, int]:
        """A record's agent, and its position in the Trace."""
        with self._store.reading() as view:
            entry = directory.find_entry(view, None, record_id)
            return view.agent(entry.agent).agent_id, entry.position

    def locate_cycle(self, session: Session) -> tuple[str, int]:
        """The same for the first step of a cycle that is indexed as this Session."""
        query = """SELECT agent_id, position FROM main._trace_records
            JOIN main._records USING (record_id) JOIN main._sources USING (source_id)
            WHERE session_id = ? ORDER BY behavior = 'Other', position LIMIT 1"""
        with self._history._reading() as index:
            found: tuple[str, int] | None = index.execute(query, (session.session_id,)).get
        if found is None:
            raise NotFoundError("that Session is no decision cycle of the ledger")
        return found

    def records_before(self, agent: Agent, at: int) -> int:
        """How many records were logged before a time."""
        with self._store.reading() as view:
            return first_logged_from(view, _number(view, agent), agent.records, at)

    def cycles(self, agent: Agent, before: int) -> tuple[list[CycleLine], int]:
        """The latest that began before a position, and the position to go on from."""
        stop = min(before, agent.records)
        lines: list[CycleLine] = []
        with self._store.reading() as view:
            for entry in backwards(view, _number(view, agent), stop, _MOST_SCANNED):
                stop = entry.position
                if entry.step == 0:
                    lines.append(cycle_line(view, entry))
                    if len(lines) == CYCLES:
                        break
            return settled_lines(view, _number(view, agent), lines), stop

    def search(self, agent: Agent, query: str, before: int) -> tuple[list[CycleLine], int]:
        """Like `cycles`, each with its latest step that has all the words. It stops in time."""
        lines, stop = self._search(agent, query, before)
        with self._store.reading() as view:
            return settled_lines(view, _number(view, agent), lines), stop

    def _search(self, agent: Agent, query: str, before: int) -> tuple[list[CycleLine], int]:
        words, stop = query.casefold().split(), min(before, agent.records)
        lines: dict[str, CycleLine] = {}
        deadline = time.monotonic() + _SEARCH_SECONDS
        with self._secrets.owners() as owner:
            while stop and time.monotonic() < deadline:
                with self._store.reading() as view:
                    entries = list(backwards(view, _number(view, agent), stop, _SEARCHED_AT_ONCE))
                    steps = [read_step(view, entry) for entry in entries]
                for entry, step in zip(entries, steps, strict=True):
                    # What is masked must not match, or a search could confirm a guess at it.
                    is_new = entry.session_id not in lines
                    if is_new and step.says(words) and shown(step, owner).says(words):
                        if len(lines) == CYCLES:
                            return list(lines.values()), stop
                        by_name = all(word in entry.session_id.casefold() for word in words)
                        with self._store.reading() as view:
                            found = cycle_line(view, entry, None if by_name else step)
                        lines[entry.session_id] = found
                    stop = entry.position
        return list(lines.values()), stop

    def cycle(self, agent: Agent, position: int) -> CyclePage:
        """The page of its cycle that has the record at this position."""
        with self._store.reading() as view:
            return cycle_page(view, _entry(view, agent, position))

    def published(self, session: Session, offset: int, limit: int) -> list[PublishedLoop]:
        """The cycles that a Session's Loops were published as, as far as they are indexed."""
        query = """SELECT CAST(substr(cycle, length(?1) + 1) AS INTEGER) AS loop, agent, agent_id,
                max(position), count(*), min(logged_at)
            FROM main._trace_records WHERE cycle >= ?1 || '0' AND cycle < ?1 || ':'
                AND substr(cycle, length(?1) + 1) NOT GLOB '*[^0-9]*'
            GROUP BY cycle, agent_id ORDER BY loop, agent LIMIT ?2 OFFSET ?3"""
        prefix = published_cycles(session.runtime, session.native_id)
        with self._history._reading() as index:
            return list(map(PublishedLoop._make, index.execute(query, (prefix, limit, offset))))

    def pending(self, agent: Agent, offset: int, limit: int) -> list[PendingPart]:
        with self._ledger_of(agent) as ledger, self._updating:
            found = ledger._pending(agent.agent_id, self._states(agent.agent_id))
        if found.unreachable:
            raise StoreError(found.unreachable)
        parts = []
        for kind in ("actings", "cycles", "spooled", "refused"):
            steps = sorted(getattr(found, kind), key=lambda step: step.time, reverse=True)
            parts.append(PendingPart(kind, len(steps), steps[offset : offset + limit]))
        return parts

    def why(self, agent: Agent, record_id: str) -> Explanation:
        with self._ledger_of(agent) as ledger:
            return ledger.why(record_id)

    def score(self, agent: Agent) -> Score:
        """It is worked out again unless the Trace's proof is the same, byte for byte.

        Damage changes no length and no checkpoint, so nothing less would notice it.
        """
        digest = sha256()
        with Ledger(self._where, key_file=self._key_file) as ledger:
            for line in ledger.proof(agent=agent.agent_id, reveal_secrets=True):
                digest.update(line)
        return self._scores(agent.agent_id, digest.digest())

    def _score(self, agent_id: str, _proof_digest: bytes) -> Score:
        with Ledger(self._where, key_file=self._key_file) as ledger:
            return shown(ledger.score(agent_id))

    def proof(self, agent: Agent, position: int | None, whole_cycle: bool) -> Proof:
        """Of a record with its upstream, its cycle, or the Trace. Secrets' records are withheld."""
        scope: dict[str, Any] = {"agent": agent.agent_id}
        if position is not None:
            with self._store.reading() as view:
                entry = _entry(view, agent, position)
            record = {"record_id": id_text(entry.record_id), "upstream": True}
            scope = scope | {"session_id": entry.session_id} if whole_cycle else record
        with self._ledger_of(agent) as ledger:
            repeating: list[str] = []
            # The ledger looks only at the records in the proof, and others may give a secret away.
            # What is sent is what was looked at, although the Trace may grow meanwhile.
            while True:
                holding: list[str] = []
                lines = list(ledger.proof(**scope, withhold=repeating, on_secrets=holding.extend))
                opened = open_proof(iter(lines), ledger.keys(), partial=True)
                if not (found := list(self._with_secrets(opened))):
                    bodies = sum(record.body is not None for record in opened.records)
                    return Proof(lines, bodies, len({*holding, *repeating}))
                repeating += found

    def _with_secrets(self, opened: Opened) -> Iterator[str]:
        with self._secrets.owners() as owner:
            for record in (each for each in opened.records if each.body is not None):
                cited = (opened.content.get(ref["sha256"]) for ref in refs_in(record.body or b""))
                known = owner("entry", record.record_id)
                if known and any(
                    mask_record(data, known.find) != data
                    for data in filter(None, [record.body, *cited])
                ):
                    yield record.record_id

    def _ledger_of(self, agent: Agent) -> Ledger:
        """Record ids are unique only for one owner."""
        with self._store.reading() as view:
            row = directory.find_agent(view, None, agent.agent_id)
            owner = directory.describe_agent(view, row).owner
            return Ledger(self._where, owner=owner, key_file=self._key_file)


def _number(view: View, agent: Agent) -> int:
    return directory.find_agent(view, None, agent.agent_id).number


def _entry(view: View, agent: Agent, position: int) -> Entry:
    for entry in view.entries(_number(view, agent), position, position + 1):
        return entry
    raise NotFoundError(f"the Trace of {agent.name} has no record at position {position}")
