"""What is not settled yet: spooled steps, cycles that did not close, and pending Actings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct

from tracekeep.ledger.client.spool import Spool, files_in, lines_in, unsent_steps
from tracekeep.ledger.client.spooled import Spooled
from tracekeep.ledger.client.wire import WaitingTrace
from tracekeep.ledger.records import marks
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.signing.leaf import ERASURE_LABEL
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


class TraceState:
    """What is unsettled in one Trace. If it is kept, it reads only the records that are new."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._newest: str | None = None
        self._states: dict[str, marks.CycleState] = defaultdict(marks.CycleState)
        self._last_steps: dict[str, Fields] = {}
        self._actings: list[Fields] = []

    def update(self, newest_first: Iterable[Fields]) -> None:
        new: list[Fields] = []
        is_erased = False
        for record in newest_first:
            if record["record_id"] == self._newest and not is_erased:
                break
            is_erased |= marks.label_of(record) == ERASURE_LABEL
            new.append(_outline(record))
        else:
            self._reset()
        for step in reversed(new):
            self._newest = step["record_id"]
            if not (cycle := step["session_id"]).startswith(OWN_CYCLES):
                self._states[cycle].read(step["record_id"].lower(), step)
                if "behavior" in step:
                    self._last_steps[cycle] = step
                if "execution_status" in step:
                    self._actings.append(step)

    def add_to(self, pending: Pending, agent: str) -> None:
        for step in sorted(self._last_steps.values(), key=lambda step: -step["sequence"]):
            if reason := self._states[step["session_id"]].shortfall():
                pending.cycles.append(_unsettled(agent, step, reason))
        settled = settlements(self._actings)
        pending.actings += [
            _unsettled(agent, step)
            for step in self._actings
            if step["execution_status"] == "pending" and step["record_id"] not in settled
        ]


def settlements(actings: list[Fields]) -> dict[str, str]:
    """The id of each pending Acting that is settled, and the id of the Acting that settled it.

    A later Acting of the same type settles the one that it names, or else its cycle's oldest.
    """
    # Those that wait, by their type and one of the three things that can lead to them.
    waiting: dict[tuple[str, str, str | None], dict[str, Fields]] = defaultdict(dict)

    def places(acting: Fields) -> list[tuple[str, str, str | None]]:
        names = ("execution_id", "record_id", "session_id")
        return [(acting["action_type"], name, acting.get(name, "")) for name in names]

    def found(acting: Fields, name: str, *values: str | None) -> list[Fields]:
        groups = (waiting.get((acting["action_type"], name, value), {}) for value in values)
        return [one for group in groups for one in group.values()]

    settled = {}
    for acting in actings:
        if acting["execution_status"] == "pending":
            for place in places(acting):
                waiting[place][acting["record_id"]] = acting
            continue
        execution = acting.get("execution_id")
        linked, nearby = (
            [one for one in some if not (execution and one.get("execution_id"))]
            for some in (
                found(acting, "record_id", *set(acting.get("upstream_record_id", ()))),
                found(acting, "session_id", acting["session_id"]),
            )
        )
        for one in found(acting, "execution_id", execution) or linked or nearby[:1]:
            settled[one["record_id"]] = acting["record_id"]
            for place in places(one):
                del waiting[place][one["record_id"]]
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
