"""Public agents as anyone may read them, straight from the store.

Each question opens one snapshot, checks in it that the agent is public, and from then on sees
that agent alone.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.ledger.accounts.account import stored_form
from tracekeep.ledger.anchors.judge import LEVEL_OF_KIND
from tracekeep.ledger.anchors.lines import anchor_lines
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.errors import VerificationError
from tracekeep.ledger.model import ProofRequest
from tracekeep.ledger.proofs.files import score_proof
from tracekeep.ledger.proofs.prover import proof_lines
from tracekeep.ledger.public.listed import find_public, public_agents
from tracekeep.ledger.public.survey import Survey, surveyed
from tracekeep.ledger.records.checking import refs_in
from tracekeep.ledger.records.content import Content
from tracekeep.ledger.records.ids import id_bytes, id_text, is_uuid
from tracekeep.ledger.scoring.model import Score
from tracekeep.ledger.storage.one_trace import OneTrace
from tracekeep.ledger.storage.store import Entry
from tracekeep.ledger.storage.tree import StoredTree
from tracekeep.ledger.verifying.report import LEVELS, Level

# A score reads the whole Trace. A slow one is kept for a multiple of the CPU time that it took.
_SLOW_SECONDS = 0.2
_REST = 10


class PublicAgent(Struct):
    """`level` is that of the highest anchor, which covers the first `anchored_records`.

    The figures are None where there is nothing to score, and the worst case if `at_worst`.
    """

    agent_id: str
    name: str
    records: int | None  # None if the Trace is damaged.
    withheld: int = 0
    process: float | None = None
    brier: float | None = None
    at_worst: bool = False
    level: Level = "signed"
    anchored_records: int = 0
    public_key: str | None = None


class PublicAgents(Struct):
    agents: list[PublicAgent]


class PublicCycle(Struct):
    """`records` counts those that are shown. `position` and `logged_at` are the first one's."""

    session_id: str
    position: int
    logged_at: int
    records: int


class CyclePage(Struct):
    cycles: list[PublicCycle]
    next_cursor: str | None


class _Scored(NamedTuple):
    score: Score | None
    survey: Survey
    good_until: float


class _Known:
    """What has been worked out about one Trace."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.survey = Survey()
        self.scored: _Scored | None = None


class _Open(NamedTuple):
    tree: StoredTree
    survey: Survey
    known: _Known


class PublicTraces:
    """Safe to share between threads. An agent is named by its id or name."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: dict[str, _Known] = {}

    def agents(self) -> PublicAgents:
        with self._log.store.reading() as view:
            rows = public_agents(view)
        for agent_id in set(self._known) - {row.agent_id for row in rows}:
            self._known.pop(agent_id, None)
        listed = []
        for row in rows:
            try:
                listed.append(self.agent(row.agent_id))
            except NotFoundError:
                continue  # It was made private just now.
            except (StoreError, VerificationError):  # One damaged Trace must not hide the others.
                listed.append(PublicAgent(row.agent_id, row.name, None))
        return PublicAgents(listed)

    def agent(self, agent: str) -> PublicAgent:
        with self._open(agent) as opened:
            tree, row = opened.tree, opened.tree.agent
            found = PublicAgent(row.agent_id, row.name, tree.size, len(opened.survey.withheld))
            found.public_key = row.public_key
            if score := self._score(opened):
                found.process, found.brier = score.process, score.forecasts.brier
                found.at_worst = score.as_shown is not None
            anchors = anchor_lines(tree, range(tree.size), every=False, whole_log=False)
            reached = [(LEVELS.index(LEVEL_OF_KIND[one.kind]), one.size) for one in anchors]
            rank, found.anchored_records = max(reached, default=(0, 0))
            found.level = LEVELS[rank]
            return found

    def score(self, agent: str) -> Score:
        with self._open(agent) as opened:
            if score := self._score(opened):
                return score
        raise NotFoundError("this Trace has no records that can be scored")

    def keys(self, agent: str) -> list[str]:
        with self._tree(agent) as tree:
            return tree.view.keys()

    def checkpoint(self, agent: str, size: int | None) -> str:
        with self._tree(agent) as tree:
            if found := tree.view.checkpoint(tree.agent.number, size):
                return found[1]
        raise NotFoundError("this Trace has no such checkpoint")

    def cycles(self, agent: str, before: int | None, limit: int) -> CyclePage:
        """List cycles, the one that began last first."""
        page: list[PublicCycle] = []
        with self._open(agent) as opened:
            for session_id, cycle in reversed(opened.survey.cycles.items()):
                if before is None or cycle.position < before:
                    if len(page) == limit:
                        return CyclePage(page, str(page[-1].position))
                    page.append(PublicCycle(session_id, *cycle))
        return CyclePage(page, None)

    def cycle(self, agent: str, session_id: str) -> list[Raw]:
        with self._open(agent) as opened:
            _check_cycle(opened, session_id)
            entries = opened.tree.view.cycle(opened.tree.agent.number, session_id)
            return [_shown(opened, entry) for entry in entries]

    def record(self, agent: str, record_id: str) -> Raw:
        with self._open(agent) as opened:
            return _shown(opened, _entry(opened.tree, record_id))

    def content(self, agent: str, record_id: str, sha256: str) -> Content:
        """Content is reached only through a record that is shown and cites it."""
        with self._open(agent) as opened:
            entry = _entry(opened.tree, record_id)
            if entry.body is not None and entry.sequence not in opened.survey.withheld:
                for ref in refs_in(entry.body):
                    if ref["sha256"] == sha256:
                        data = opened.tree.view.content_data(sha256, entry.owner)
                        if data is not None:
                            return Content(sha256, "application/octet-stream", data)
        raise NotFoundError("this record shows no content with that hash")

    def proof(self, agent: str, request: ProofRequest) -> Iterator[bytes]:
        """Prove what `request` names within this Trace. It cannot ask for secrets."""
        with self._open(agent) as opened:
            if request.record_id:
                _entry(opened.tree, request.record_id)
            elif request.session_id:
                _check_cycle(opened, request.session_id)
            yield from self._proof(opened, request)

    @contextmanager
    def _tree(self, agent: str) -> Iterator[StoredTree]:
        with self._log.store.reading() as view:
            row = find_public(view, agent)
            yield StoredTree(OneTrace(view, row.number), row)

    @contextmanager
    def _open(self, agent: str) -> Iterator[_Open]:
        with self._tree(agent) as tree:
            agent_id = tree.agent.agent_id
        known = self._known.setdefault(agent_id, _Known())
        with ExitStack() as snapshot:
            # Begun under the lock: one older than the survey would pass for a restored ledger.
            with known.lock:
                tree = snapshot.enter_context(self._tree(agent_id))
                survey = known.survey = surveyed(tree, known.survey)
            yield _Open(tree, survey, known)

    def _proof(self, opened: _Open, request: ProofRequest) -> Iterator[bytes]:
        view, row = opened.tree.view, opened.tree.agent
        request = replace(request, agent=None if request.record_id else row.agent_id)
        sign = partial(self._log.sign_statement, view)
        return proof_lines(view, row.owner, request, sign, opened.survey.withheld)

    def _score(self, opened: _Open) -> Score | None:
        """The score of what the public sees, so that anyone can work it out again."""
        tree, survey, known = opened
        with known.lock:
            now, last = time.monotonic(), known.scored
            is_recent = last and (last.survey.size >= survey.size or now < last.good_until)
            if last and is_recent and last.survey.epoch is survey.epoch:
                return last.score
            score, started = None, time.thread_time()
            with suppress(InvalidInputError, NotFoundError):  # It is empty, or a record is unfit.
                lines = self._proof(opened, ProofRequest(agent=tree.agent.agent_id))
                score = score_proof(lines, tree.view.keys(), partial=True)[1]
            took = time.thread_time() - started
            rest = took * _REST if took > _SLOW_SECONDS else 0
            known.scored = _Scored(score, survey, time.monotonic() + rest)
            return score


def _check_cycle(opened: _Open, session_id: str) -> None:
    if session_id not in opened.survey.cycles:
        raise NotFoundError("this Trace shows no cycle with that id")


def _entry(tree: StoredTree, record_id: str) -> Entry:
    """Only by a whole id: whether a prefix is ambiguous depends on private records too."""
    if is_uuid(record_id):
        key = id_bytes(record_id)
        for entry in tree.view.entries_with_id(key, key, tree.agent.owner):
            return entry
    raise NotFoundError("this Trace has no record with that id")


def _shown(opened: _Open, entry: Entry) -> Raw:
    if entry.body is not None and entry.sequence not in opened.survey.withheld:
        return Raw(stored_form(entry, opened.tree.agent))
    # No more than its leaf tells.
    stub = {
        "record_id": id_text(entry.record_id),
        "erased" if entry.body is None else "withheld": True,
        "server_ts_utc": entry.logged_at,
        "sequence": entry.position,
    }
    return Raw(json.encode(stub))
