"""A Session's finished Loops as decision cycles of TraceRecords.

Ids come from the evidence, so publishing again adds only what is new.
"""

import uuid
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError, TracekeepError
from tracekeep.ledger import ConflictError, Ledger
from tracekeep.ledger.records.limits import LINKS
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.names import published_cycles
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.reader import MaskedReader
from tracekeep.query.reading.transcript import ITEM_COLUMNS, Item, item_from_row
from tracekeep.query.sessions import Session

Fields = dict[str, Any]

_MOST_SOURCES = 64
_SUMMARY_LENGTH = 200


class PublishReport(Struct):
    agent: str
    # The ids of the cycles, one for each finished Loop.
    cycles: list[str] = []
    new: int = 0
    already_there: int = 0
    # Published earlier in another form, as when a late event has added to the evidence.
    changed_since: int = 0
    unfinished_loops: int = 0
    inherited_loops: int = 0


def publish(
    index: MaskedReader, session: Session, ledger: Ledger, agent: str | None
) -> PublishReport:
    if session.is_cycle:
        raise InvalidInputError("that Session is a decision cycle of the ledger already")
    report = PublishReport(agent or session.runtime)
    commitments = index.record_masker(session.session_id).holders(session.session_id)
    loops = index.execute(
        "SELECT loop_id, started_at, end_record_id OR EXISTS (SELECT 1 FROM _items WHERE loop_id ="
        " l.loop_id AND role = ?3), inherited FROM _loops AS l WHERE loop_id BETWEEN ?1 AND ?2",
        (*id_range(session.session_id), roles.FINAL_ANSWER),
    )
    for loop_id, started_at, finished, inherited in list(loops):
        report.inherited_loops += bool(inherited)
        report.unfinished_loops += not (finished or inherited)
        if finished and not inherited:
            name = f"{published_cycles(session.runtime, session.native_id)}{loop_id % STRIDE}"
            agent_id = ledger.register(report.agent).agent_id
            cycle = _Cycle(index, session, agent_id, name, started_at or session.created_at or 0)
            items, cycle.durations = _items(index, loop_id)
            if any(each in commitments for item in items for each in item.record_ids):
                cycle.commitments = commitments
                cycle.published_ids = _published_ids(ledger, agent_id, name)
            if records := list(cycle.records(items)):
                _append(ledger, records, report)
                report.cycles.append(name)
    return report


def _append(ledger: Ledger, records: list[Fields], report: PublishReport) -> None:
    for result in ledger.append_many(records):
        if isinstance(result, ConflictError):
            report.changed_since += 1
        elif isinstance(result, TracekeepError):
            raise result
        else:
            report.already_there += result.is_duplicate
            report.new += not result.is_duplicate


def _published_ids(ledger: Ledger, agent_id: str, cycle: str) -> set[str]:
    try:
        return {record["record_id"] for record in ledger.session(agent_id, cycle)}
    except NotFoundError:
        return set()


def _items(index: IndexReader, loop_id: int) -> tuple[list[Item], dict[int, int | None]]:
    """A Loop's Items, and by their ids the durations that the runtime reported."""
    columns = ITEM_COLUMNS.format("_text(block_id, text_start, text_bytes)")
    query = f"SELECT duration_ms, {columns} FROM _items WHERE loop_id = ? ORDER BY loop_position"
    rows = list[Any](index.execute(query, (loop_id,)))
    return [item_from_row(row) for _, *row in rows], {row[1]: row[0] for row in rows}


class _Cycle:
    def __init__(
        self, index: IndexReader, session: Session, agent_id: str, name: str, at: int
    ) -> None:
        self.index, self.session, self.agent_id = index, session, agent_id
        self.name, self.at = name, at
        self.used: set[str] = set()
        self.durations: dict[int, int | None] = {}
        # Of the Records that hold a secret, by id. Their fingerprints would confirm a guess.
        self.commitments: dict[int, bytes] = {}
        self.published_ids: set[str] = set()

    def records(self, items: list[Item]) -> Iterator[Fields]:
        """Each step builds on the one before it. Calls made side by side share theirs."""
        outputs: dict[int | None, list[Item]] = {}
        for item in items:
            if item.role == roles.TOOL_OUTPUT:
                outputs.setdefault(item.call_item_id, []).append(item)
        latest: list[str] = []
        upstream: list[str] = []
        calling = False
        for item in items:
            results = outputs.get(item.item_id, [])
            step = self._step(item, results)
            if step is None:
                calling &= item.role != roles.TOOL_OUTPUT
                continue
            is_call = item.tool_name is not None
            if not (calling and is_call):
                upstream, latest = latest[-LINKS:], []
            calling = is_call
            record: Fields = self._common(item, results) | step | {"upstream_record_id": upstream}
            latest.append(record["record_id"])
            yield record

    def _common(self, item: Item, results: list[Item]) -> Fields:
        record_ids = dict.fromkeys(each for part in (item, *results) for each in part.record_ids)
        self.at = item.occurred_at or self.at
        tags = {"heuristic": item.heuristic, "rewound": not item.active}
        return {
            "schema_version": "0.5",
            "agent_id": self.agent_id,
            "session_id": self.name,
            "record_id": self._record_id(item.record_ids[0]),
            "client_ts_utc": self.at,
            "executor": "ai",
            "classification": {"source": "rule", "mapper": item.rule},
            "tags": [tag for tag, applies in tags.items() if applies],
            "sources": list(map(self._source, list(record_ids)[:_MOST_SOURCES])),
        }

    def _source(self, record_id: int) -> Fields:
        """`forget` finds what was published from a Record by either hash."""
        where = f"{self.session.runtime}:{self.session.native_id}"
        if record_id in self.commitments:
            return {"kind": "trace_record", "ref": f"{where}#{self.commitments[record_id].hex()}"}
        return {"kind": "trace_record", "ref": where, "sha256": self._identity(record_id)[0]}

    def _identity(self, record_id: int) -> tuple[str, int]:
        """A Record's fingerprint, and its place in its file."""
        query = "SELECT lower(hex(fingerprint)), source_position FROM main._records WHERE rowid = ?"
        found: tuple[str, int] = self.index.execute(query, (record_id,)).get
        return found

    def _record_id(self, record_id: int) -> str:
        """Made from the Record's fingerprint or, if it holds a secret, from its position.

        A step that was published before the secret was known keeps its id, so it is not sent twice.
        """
        fingerprint, position = self._identity(record_id)
        usual = self._unused_id(fingerprint)
        if record_id in self.commitments and usual not in self.published_ids:
            return self._unused_id(f"line {position}")
        return usual

    def _unused_id(self, evidence: str) -> str:
        """One Record can give several steps, and each needs its own id."""
        name = f"{self.agent_id} {self.name} {evidence}"
        while name in self.used:
            name += "+"
        self.used.add(name)
        return str(uuid.UUID(bytes=uuid.uuid5(uuid.NAMESPACE_URL, name).bytes, version=4))

    def _step(self, item: Item, results: list[Item]) -> Fields | None:
        role, text = item.role, item.text or ""
        if role in (roles.REQUEST, roles.STEERING):
            return _observing(role, "human_trigger", text) | {"executor": "human"}
        if role == roles.SUBAGENT_REPORT or (role == roles.DELEGATION and item.tool_name is None):
            return _observing(role, "agent_trigger", text)
        if role == roles.REASONING and text:
            return {"behavior": "Thinking", "output_payload": text}
        if role == roles.REASONING:
            return {"behavior": "Other", "label": "reasoning_withheld"}
        if role == roles.COMMENTARY:
            return {"behavior": "Other", "label": "commentary", "data": {"text": text}}
        if role == roles.FINAL_ANSWER:
            return {
                "behavior": "Acting",
                "action_type": "answer.final",
                "target_system": "user",
                "action_summary": text[:_SUMMARY_LENGTH],
                "output_payload": text,
                "execution_status": "confirmed",
                "outcome": "success",
            }
        return _call(item, results, self.durations) if role in roles.CALLS else None


def _observing(role: str, trigger: str, text: str) -> Fields:
    return {
        "behavior": "Observing",
        "trigger_source": role.partition(".")[0],
        "trigger_type": trigger,
        "trigger_description": role,
        "trigger_payload_summary": text[:_SUMMARY_LENGTH],
        "trigger_payload": text,
    }


def _call(item: Item, results: list[Item], durations: dict[int, int | None]) -> Fields:
    name = item.tool_name or "unnamed"
    if not results:  # The schema wants an outcome, and the evidence has none.
        return {
            "behavior": "Other",
            "label": "call_without_result",
            "data": {"tool": name, "input": item.text},
        }
    output = "\n".join(result.text or "" for result in results)
    stated = [result.failed for result in results if result.failed is not None]
    step: Fields = {
        "outcome": "failure" if any(stated) else "success",
        "duration_ms": durations[results[-1].item_id],
        "notes": None if stated else "The runtime returned this result and reported no failure.",
    }
    if item.role == roles.DELEGATION:
        return step | {
            "behavior": "Delegating",
            "kind": "spawn",
            "goal": item.text or "",
            "result": output,
            "child_session_id": item.other_session,
        }
    about = {"name": name} | ({"tool_type": "shell"} if item.role == roles.SHELL_CALL else {})
    return step | {
        "behavior": "ToolCalling",
        "tool_meta": about,
        "input_payload": item.text or "",
        "output_payload": output,
    }
