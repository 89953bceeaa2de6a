"""The ledger as pages show it: a bounded part at a time, and masked."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from tracekeep.api.folder import OpenFolder
from tracekeep.errors import NotFoundError
from tracekeep.ledger import Anchors, Ledger, Log, open_proof
from tracekeep.ledger.accounts import directory
from tracekeep.ledger.anchors.model import Outcome
from tracekeep.ledger.client.ledger import OnSecrets
from tracekeep.ledger.model import Agent
from tracekeep.ledger.proofs.why import Explanation
from tracekeep.ledger.records.checking import links_of, refs_in
from tracekeep.ledger.records.claims import resolve_content
from tracekeep.ledger.records.content import Fields, content_refs, decode_exactly, encode_json
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.scoring.model import Score
from tracekeep.ledger.storage.store import Entry, View
from tracekeep.query.masked.cycles import CycleSecrets
from tracekeep.query.masked.results import guard, shown
from tracekeep.secrets import mask_record

CYCLES, STEPS = 40, 40
_CHUNK, _MOST_SCANNED = 200, 5000
# A page shows the start of a payload. A larger one is not read for that.
_LARGEST_CONTENT = 1 << 20
_HEADLINES = (
    "action_summary trigger_description goal asked output_payload reason disposition label op"
)
# What the page shows by where it puts a step.
_PLACING = ("schema_version", "agent_id", "session_id", "behavior", "upstream_record_id")


class Step(NamedTuple):
    position: int
    record_id: str
    logged_at: int
    # Empty if it was erased.
    fields: Fields
    # The ids of the records that it is built on.
    links: list[str]

    def headline(self) -> Any:
        """What it says, from the first of its fields that says anything."""
        fields = self.fields
        if fields.get("behavior") == "ToolCalling":
            tool = fields["tool_meta"].get("name") or fields.get("description") or "A tool"
            given = fields["output_payload"]
            output = given if isinstance(given, str) else encode_json(given).decode()
            return f"{tool} → {output}"
        said = (fields.get("verdict") or {}).get("conclusion")
        others = (fields[name] for name in _HEADLINES.split() if fields.get(name))
        return said or next(others, fields.get("behavior", "This record was erased."))

    def details(self) -> Fields:
        return {k: v for k, v in self.fields.items() if k not in _PLACING and v not in ([], None)}


class CycleLine(NamedTuple):
    name: str
    steps: int
    started_at: int
    # Its last Acting or, for want of one, its latest step.
    decision: Step


class CyclePage(NamedTuple):
    name: str
    steps: list[Step]
    chosen: Step
    total: int
    skipped: int
    # The positions of the steps next to the page.
    earlier: int | None
    later: int | None


class Traces:
    def __init__(self, log: Log, history: OpenFolder) -> None:
        """`history` is masked, and knows the secrets of the cycles that are indexed."""
        self._where, self._key_file, self._store = log.where, log.key_file, log.store
        self._scores = lru_cache(8)(self._score)
        self._secrets = CycleSecrets(log.store, history._owners)
        # A score is masked once, before it is kept. A proof cannot be masked.
        guard(self, self._secrets.owners, but=("score", "proof"))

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

    def cycles(self, agent: Agent, before: int | None) -> tuple[list[CycleLine], int]:
        """The latest that began before a position, and the position to go on from."""
        stop = agent.records if before is None else min(before, agent.records)
        lines: list[CycleLine] = []
        decisions: dict[str, Entry] = {}
        with self._store.reading() as view:
            number = directory.find_agent(view, None, agent.agent_id).number
            for entry in _backwards(view, number, stop):
                stop, known = entry.position, decisions.get(entry.session_id)
                if known is None or (_is_acting(entry) and not _is_acting(known)):
                    decisions[entry.session_id] = entry
                if entry.step == 0:
                    steps = view.cycle_length(number, entry.session_id)
                    decision = _step(view, decisions[entry.session_id])
                    lines.append(CycleLine(entry.session_id, steps, entry.logged_at, decision))
                    if len(lines) == CYCLES:
                        break
        return lines, stop

    def cycle(self, agent: Agent, position: int) -> CyclePage:
        """The page of its cycle that has the record at this position."""
        with self._store.reading() as view:
            chosen = _entry(view, agent, position)
            entries = view.cycle(chosen.agent, chosen.session_id)
            start = chosen.step - chosen.step % STEPS
            steps = [_step(view, entry) for entry in entries[start : start + STEPS]]
        earlier = entries[start - 1].position if start else None
        later = entries[start + STEPS].position if start + STEPS < len(entries) else None
        step = steps[chosen.step - start]
        return CyclePage(chosen.session_id, steps, step, len(entries), start, earlier, later)

    def why(self, agent: Agent, record_id: str) -> Explanation:
        with self._ledger_of(agent) as ledger:
            return ledger.why(record_id)

    def score(self, agent: Agent) -> Score:
        return self._scores(agent.agent_id, agent.records)

    def _score(self, agent_id: str, _records: int) -> Score:
        """Any change to a Trace, an erasure too, adds a record. So its length dates a score."""
        with Ledger(self._where, key_file=self._key_file) as ledger:
            return shown(ledger.score(agent_id))

    def proof(
        self, agent: Agent, position: int | None, whole_cycle: bool, on_secrets: OnSecrets
    ) -> Iterator[bytes]:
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
                if not (found := self._with_secrets(lines, ledger.keys())):
                    on_secrets(holding + repeating)
                    yield from lines
                    return
                repeating += found

    def _with_secrets(self, lines: list[bytes], keys: list[str]) -> list[str]:
        opened, found = open_proof(iter(lines), keys, partial=True), []
        with self._secrets.owners() as owner:
            for record in (each for each in opened.records if each.body is not None):
                cited = (opened.content.get(ref["sha256"]) for ref in refs_in(record.body or b""))
                known = owner("entry", record.record_id)
                if known and any(
                    mask_record(data, known.find) != data
                    for data in filter(None, [record.body, *cited])
                ):
                    found.append(record.record_id)
        return found

    def _ledger_of(self, agent: Agent) -> Ledger:
        """Record ids are unique only for one owner."""
        with self._store.reading() as view:
            row = directory.find_agent(view, None, agent.agent_id)
            owner = directory.describe_agent(view, row).owner
            return Ledger(self._where, owner=owner, key_file=self._key_file)


def _entry(view: View, agent: Agent, position: int) -> Entry:
    number = directory.find_agent(view, None, agent.agent_id).number
    for entry in view.entries(number, position, position + 1):
        return entry
    raise NotFoundError(f"the Trace of {agent.name} has no record at position {position}")


def _backwards(view: View, agent: int, stop: int) -> Iterator[Entry]:
    for end in range(stop, max(stop - _MOST_SCANNED, 0), -_CHUNK):
        yield from reversed(view.entries(agent, max(end - _CHUNK, 0), end))


def _is_acting(entry: Entry) -> bool:
    body = entry.body or b""
    return b"Acting" in body and msgspec.json.decode(body)["behavior"] == "Acting"


def _step(view: View, entry: Entry) -> Step:
    fields: Fields = decode_exactly(entry.body or b"{}")
    links = [each.lower() for each in links_of(fields)]
    if fields:
        content = {
            ref["sha256"]: data
            for ref in content_refs(fields).values()
            if ref["bytes"] <= _LARGEST_CONTENT
            and (data := view.content_data(ref["sha256"], entry.owner)) is not None
        }
        resolve_content(fields, content, _absent)
    if "trigger_payload" in fields:  # Its summary was cut, perhaps in the middle of a secret.
        fields.pop("trigger_payload_summary", None)
    return Step(entry.position, id_text(entry.record_id), entry.logged_at, fields, links)


def _absent(_path: str, ref: Fields) -> str:
    return f"[{ref['bytes']:,} bytes]" if ref["bytes"] > _LARGEST_CONTENT else "[erased]"
