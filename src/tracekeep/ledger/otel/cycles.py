"""Writing a trace into the cycles of its agents, and adding to them what comes late."""

import logging
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

from tracekeep.ledger.accounts import directory
from tracekeep.ledger.appending.admission import Request
from tracekeep.ledger.model import Submission
from tracekeep.ledger.otel import steps
from tracekeep.ledger.otel.conventions import service_name
from tracekeep.ledger.otel.span import Span, decode_span
from tracekeep.ledger.otel.tree import Run, Tree
from tracekeep.ledger.records import marks, origins
from tracekeep.ledger.records.checking import decode_object, parse_record
from tracekeep.ledger.records.content import SPILLED, Content, Fields, encode_json
from tracekeep.ledger.records.ids import id_bytes, id_text
from tracekeep.ledger.signing.leaf import agent_message
from tracekeep.ledger.signing.note import Signer
from tracekeep.ledger.storage.store import AgentRow, Entry, Transaction, View

logger = logging.getLogger("tracekeep.ledger")

# Given an agent's id, returns its private key if this process has it.
Signers = Callable[[str], Signer | None]
# A span and its content, by the id of the record that keeps it.
Spans = dict[str, tuple[Span, Content]]

# Before the id of a trace in which no agent is at work. Such a cycle is no Session.
_NO_RUN = "tracekeep.spans/"
_NAME_LENGTH = 128


class Cycle(NamedTuple):
    agent: AgentRow
    session_id: str


class Stored:
    """What the ledger has of one trace already."""

    def __init__(self, view: View, owner: int, trace_id: str) -> None:
        self._view, self._owner = view, owner
        self.closings: list[Entry] = []
        self.spans: list[Span] = []
        self.homes: dict[str, Cycle] = {}  # By span id.
        self.ids: dict[str, int] = {}  # The number of each record's agent.
        self.acted: dict[str, Fields] = {}
        self.has_erasures = False
        for number in count():
            key = id_bytes(steps.closing_id(trace_id, number))
            if not (found := view.entries_with_id(key, key, owner)):
                break
            self.closings += found

    def is_paused(self) -> bool:
        last = self.closings and self.closings[-1].body
        return bool(last and decode_object(last).get("data"))

    def read(self) -> None:
        for agent, session_id in dict.fromkeys((c.agent, c.session_id) for c in self.closings):
            cycle = Cycle(self._view.agent(agent), session_id)
            for entry in self._view.cycle(agent, session_id):
                self.ids[id_text(entry.record_id)] = agent
                if entry.body is None:
                    self.has_erasures = True
                elif origins.is_instrumented(fields := decode_object(entry.body)):
                    self._read_record(fields, cycle)

    def _read_record(self, fields: Fields, cycle: Cycle) -> None:
        if fields["behavior"] == "Acting":
            self.acted[fields.get("execution_id", "")] = fields
        elif marks.label_of(fields) == marks.SPAN and SPILLED in fields["data"]:
            if data := self._view.content_data(fields["data"][SPILLED]["sha256"], self._owner):
                self.spans.append(span := decode_span(data))
                self.homes[span.span_id] = cycle
            else:
                self.has_erasures = True


class CycleWriter:
    """Gathers the records of one owner for one commit."""

    def __init__(self, transaction: Transaction, owner: int, signers: Signers) -> None:
        self._transaction, self._owner, self._signers = transaction, owner, signers
        self._agents: dict[str, AgentRow] = {}
        self.requests: list[Request] = []

    def write(self, trace_id: str, new: Spans, stored: Stored, tree: Tree) -> None:
        runs: dict[Cycle, list[Run]] = {}
        homes: dict[str, Cycle] = {}
        for run in tree.runs:
            span_ids = [node.span.span_id for node in run.nodes]
            known = (stored.homes[key] for key in span_ids if key in stored.homes)
            earlier = next((one for one in known if one.session_id == trace_id), None)
            cycle = self._cycle(earlier.agent if earlier else run.name, trace_id)
            runs.setdefault(cycle, []).append(run)
            homes |= dict.fromkeys(span_ids, cycle)
        some_span = next(iter(new.values()))[0]
        rest = next(iter(runs), None) or self._cycle(service_name(some_span), _NO_RUN + trace_id)
        spans: dict[Cycle, list[tuple[Span, Content]]] = {}
        for one in sorted(new.values(), key=lambda one: one[0].start_time_unix_nano):
            spans.setdefault(homes.get(one[0].span_id, rest), []).append(one)
        # A root that is only plumbing still lets each paused cycle close.
        if tree.is_connected and stored.is_paused():
            spans = {cycle: [] for cycle in runs} | spans
        ended = max(node.end for node in tree.nodes.values())
        written = dict(stored.ids)
        for number, (cycle, own) in enumerate(spans.items(), len(stored.closings)):
            for span, content in own:
                self._add(
                    cycle, [steps.evidence(span, content)], {content.sha256: content}, written
                )
            for run in runs.get(cycle, ()):
                self._add_run(cycle, run, stored, written, tree.is_connected)
            closing_id = steps.closing_id(trace_id, number)
            self._add(
                cycle,
                [steps.closing(closing_id, ended, is_connected=tree.is_connected)],
                {},
                written,
            )

    def _add_run(
        self, cycle: Cycle, run: Run, stored: Stored, written: dict[str, int], is_connected: bool
    ) -> None:
        built = steps.RunRecords(run, stored.acted, is_connected=is_connected)
        try:
            built.build()
            records = built.records
            if stored.has_erasures:  # Stating the input or result again could bring it back.
                records = [one for one in records if not _may_repeat(one, stored)]
            self._add(cycle, records, built.content, written)
        except Exception:  # Its spans are kept whatever they hold.
            logger.exception("trace %s is kept as spans that could not be read", cycle.session_id)

    def _add(
        self,
        cycle: Cycle,
        records: Iterable[Fields],
        content: dict[str, Content],
        written: dict[str, int],
    ) -> None:
        agent = cycle.agent
        signer = self._signers(agent.agent_id) if agent.public_key else None
        own = {"schema_version": "0.5", "agent_id": agent.agent_id, "session_id": cycle.session_id}
        for fields in records:
            if fields["record_id"] in written:
                continue
            if links := fields.get("upstream_record_id"):
                fields["upstream_record_id"] = [k for k in links if written.get(k) == agent.number]
            record = parse_record(encode_json(own | fields))
            signature = signer.sign(agent_message(record.body)) if signer else None
            cited = [content[ref["sha256"]] for ref in record.refs.values()]
            self.requests.append((self._owner, Submission(record, signature, cited)))
            written[fields["record_id"]] = agent.number

    def _cycle(self, agent: AgentRow | str, session_id: str) -> Cycle:
        """An agent that has a key takes only signed records. Others go to an agent beside it."""
        row = self._agent(agent) if isinstance(agent, str) else agent
        name = row.name[: _NAME_LENGTH - 28]
        for attempt in count(1):
            signer = self._signers(row.agent_id) if row.public_key else None
            if row.public_key == (signer and str(signer.verifier)):
                break
            row = self._agent(f"{name} (unsigned{f' {attempt}' if attempt > 1 else ''})")
        return Cycle(row, session_id)

    def _agent(self, name: str) -> AgentRow:
        name = name.replace("\0", " ")[:_NAME_LENGTH]
        if name not in self._agents:
            found = directory.agent_named(self._transaction, self._owner, name)
            self._agents[name] = found or directory.add_agent(self._transaction, self._owner, name)
        return self._agents[name]


def _may_repeat(record: Fields, stored: Stored) -> bool:
    if record["behavior"] == "Acting":
        return record["execution_id"] in stored.acted or record["sources"][0]["ref"] in stored.ids
    return bool(record["behavior"] == "Observing")
