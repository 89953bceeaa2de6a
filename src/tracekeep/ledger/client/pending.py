"""What is not settled yet: spooled steps, cycles that did not close, and pending Actings."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct

from tracekeep.ledger.client.spool import Spool, files_in, lines_in, unsent_steps
from tracekeep.ledger.client.spooled import Spooled
from tracekeep.ledger.client.wire import WaitingTrace
from tracekeep.ledger.records import marks
from tracekeep.ledger.records.content import Fields
from tracekeep.model.names import OWN_CYCLES


class Unsettled(Struct, frozen=True):
    """A record, or for a cycle its last one. `time` is when the agent made it."""

    agent: str
    session_id: str
    record_id: str
    time: int
    what: str
    reason: str = ""
    # What an Acting says that it does.
    summary: str = ""


class Pending(Struct):
    """`unreachable` says why the ledger could not be asked for `cycles` and `actings`."""

    spooled: list[Unsettled] = []
    refused: list[Unsettled] = []
    cycles: list[Unsettled] = []
    actings: list[Unsettled] = []
    traces: list[WaitingTrace] = []
    spooled_span_files: int = 0
    # The spool's files for this ledger begin with this path.
    spool: str = ""
    # Files in the same folder with steps for another ledger, owner or API key.
    other_spools: list[str] = []
    unreachable: str | None = None


def in_spool(spool: Spool) -> Pending:
    others = (path for path in files_in(spool.folder) if not path.name.startswith(spool.prefix))
    return Pending(
        spooled=[_spooled(step) for path in spool.paths() for step in unsent_steps(path)],
        refused=[
            _spooled(line.step, line.refusal or "")
            for line, _ in lines_in(spool.refused_file)
            if line.step
        ],
        spool=str(spool.folder / spool.prefix),
        other_spools=[str(path) for path in others if unsent_steps(path)],
    )


def add_trace(pending: Pending, agent: str, newest_first: Iterable[Fields]) -> None:
    cycles: dict[str, list[Fields]] = {}
    for record in newest_first:
        if not record["session_id"].startswith(OWN_CYCLES):
            cycles.setdefault(record["session_id"], []).append(_outline(record))
    for steps in cycles.values():
        state = marks.CycleState()
        for step in reversed(steps):
            state.read(step["record_id"].lower(), step)
        shown = [step for step in steps if "behavior" in step]
        if shown and (reason := state.shortfall()):
            pending.cycles.append(_unsettled(agent, shown[0], reason))
    actings = [step for steps in cycles.values() for step in steps if "execution_status" in step]
    actings.sort(key=lambda step: step["sequence"])
    settled = settlements(actings)
    pending.actings += [
        _unsettled(agent, step)
        for step in actings
        if step["execution_status"] == "pending" and step["record_id"] not in settled
    ]


def settlements(actings: list[Fields]) -> dict[str, str]:
    """The id of each pending Acting that is settled, and the id of the Acting that settled it.

    A later Acting of the same type settles the one that it names, or else its cycle's oldest.
    """
    waiting: dict[str, dict[str, Fields]] = {}
    settled = {}
    for acting in actings:
        same_type = waiting.setdefault(acting["action_type"], {})
        if acting["execution_status"] == "pending":
            same_type[acting["record_id"]] = acting
            continue
        links, execution = acting.get("upstream_record_id", ()), acting.get("execution_id")
        named = [k for k, one in same_type.items() if one.get("execution_id", "") == execution]
        unnamed = [k for k, one in same_type.items() if not (execution and one.get("execution_id"))]
        linked = [key for key in unnamed if key in links]
        nearby = [key for key in unnamed if same_type[key]["session_id"] == acting["session_id"]]
        for key in named or linked or nearby[:1]:
            del same_type[key]
            settled[key] = acting["record_id"]
    return dict(_resumed(actings)) | settled


def _resumed(actings: list[Fields]) -> Iterator[tuple[str, str]]:
    """Each paused run, and the next of its conversation. Traces may arrive in any order."""
    conversations: dict[str, list[Fields]] = {}
    for acting in sorted(actings, key=lambda acting: acting["client_ts_utc"]):
        if conversation := marks.conversation_of(acting):
            conversations.setdefault(conversation, []).append(acting)
    for runs in conversations.values():
        for run, following in pairwise(runs):
            if run["execution_status"] == "pending":
                yield run["record_id"], following["record_id"]


_OUTLINE = (
    *("record_id", "session_id", "sequence", "client_ts_utc", "behavior", "label", "trigger_type"),
    *("action_type", "action_summary", "execution_status", "execution_id"),
)


def _outline(record: Fields) -> Fields:
    """Only what is needed, since a whole Trace is held at once."""
    outline = {name: record[name] for name in _OUTLINE if name in record}
    if "execution_status" in record:
        outline["upstream_record_id"] = record.get("upstream_record_id", [])
        outline["sources"] = [one for one in record.get("sources", ()) if "span_id" in one]
    if marks.label_of(record) in (marks.CLOSED, marks.CALL_BEGAN):
        outline["data"] = {name: record["data"].get(name) for name in ("paused", "call", "tool")}
    return outline


def _spooled(step: Spooled, reason: str = "") -> Unsettled:
    return _unsettled(step.agent, step.fields(), reason)


def _unsettled(agent: str, fields: Fields, reason: str = "") -> Unsettled:
    name = fields.get("action_type") or fields.get("tool_meta", {}).get("name")
    what = f"{fields['behavior']} {name or fields.get('label', '')}".strip()
    if marks.label_of(fields) == marks.CALL_BEGAN:
        what = f"a call of {fields['data'].get('tool')} began"
    ids = fields["session_id"], fields["record_id"]
    summary = fields.get("action_summary", "")
    return Unsettled(agent, *ids, fields["client_ts_utc"], what, reason, summary)
