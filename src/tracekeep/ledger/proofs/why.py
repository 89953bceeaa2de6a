"""Why a record came about, answered from the graph of records in a proof. No I/O.

Nothing is inferred from prose: an answer is a field that the agent wrote, with its record.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.records.checking import links_of, parse_record
from tracekeep.ledger.records.claims import claims_in, resolve_content
from tracekeep.ledger.records.content import Fields, decode_exactly
from tracekeep.ledger.verifying.verifier import Opened

_ALTERNATIVES = ("alternatives", "options", "dissent", "counterfactual", "contingencies")
_CONFIDENCE = ("confidence", "probability")
_DATA = {
    "Observing": ("trigger_source", "trigger_description", "trigger_payload_summary"),
    "ToolCalling": ("input_payload", "output_payload", "success", "outcome"),
    "Delegating": ("goal", "result"),
}
_COMMITMENT = {
    "Acting": (
        *("action_type", "target_system", "action_summary", "parameters"),
        *("execution_status", "execution_id", "dry_run"),
    ),
    "Attesting": ("disposition", "gate_kind", "operator_id", "reason", "decision"),
    "Memorizing": ("op", "scope", "target"),
}


class Finding(Struct, frozen=True):
    """`field` is where the record says it; empty when `value` gathers several fields."""

    record_id: str
    behavior: str
    field: str
    value: Any


class Gap(Struct, frozen=True):
    """Evidence that the answers lack: `erased`, `withheld`, or `not in the proof`."""

    record_id: str
    field: str
    state: str


class Explanation(Struct):
    record_id: str
    verified: bool
    records: int
    data: list[Finding] = []
    alternatives: list[Finding] = []
    confidence: list[Finding] = []
    commitments: list[Finding] = []
    missing: list[Gap] = []
    partial: bool = False  # A proof lacked something in its scope, so there may be more to say.
    # The scopes of proofs that anyone could have cut out of larger ones.
    unsigned_scopes: list[str] = []


def explain(record_id: str, proofs: Sequence[Opened]) -> Explanation:
    """Answer from the record and all upstream of it, and from commitments built on it."""
    graph = _Graph(proofs)
    target = graph.find(record_id)
    upstream = graph.upstream(target)
    answer = Explanation(target, all(opened.report.ok for opened in proofs), len(upstream))
    answer.partial = any(opened.report.partial for opened in proofs)
    answer.unsigned_scopes = [one.report.scope for one in proofs if one.report.may_be_narrowed()]
    for known in graph.order:
        if known in upstream:
            _read(known, graph.resolved(known, answer.missing), answer)
    answer.missing += [Gap(lost, "", "not in the proof") for lost in sorted(upstream - graph.ids)]
    for known in graph.downstream(target):
        if graph.fields[known]["behavior"] in _COMMITMENT:
            answer.commitments += _commitments(known, graph.resolved(known, answer.missing))
    return answer


class _Graph:
    def __init__(self, proofs: Sequence[Opened]) -> None:
        records = {record.position: record for opened in proofs for record in opened.records}
        self.order = [records[position].record_id for position in sorted(records)]
        self.ids = set(self.order)
        self.fields: dict[str, Fields] = {
            record.record_id: decode_exactly(parse_record(record.body).body)
            for record in records.values()
            if record.body is not None
        }
        self._links = {
            known: [link.lower() for link in links_of(fields)]
            for known, fields in self.fields.items()
        }
        self._content = {key: data for opened in proofs for key, data in opened.content.items()}
        self._erased = {key for opened in proofs for key in opened.erased}

    def find(self, prefix: str) -> str:
        found = [known for known in self.order if known.startswith(prefix.lower())]
        if not found:
            raise NotFoundError(f"the proof has no record {prefix!r:.80}")
        if len(found) > 1:
            raise InvalidInputError(f"{prefix!r} fits several records of the proof; give more")
        return found[0]

    def upstream(self, target: str) -> set[str]:
        reached = {target}
        for known in reversed(self.order):  # Links only ever point back.
            if known in reached:
                reached.update(self._links.get(known, ()))
        return reached

    def downstream(self, target: str) -> Iterator[str]:
        """Yield the later records of the target's cycle that are built on it."""
        session_id = self.fields.get(target, {}).get("session_id")
        reached = {target}
        for known in self.order:
            links = self._links.get(known, ())
            if reached.intersection(links) and self.fields[known]["session_id"] == session_id:
                reached.add(known)
                yield known

    def resolved(self, record_id: str, missing: list[Gap]) -> Fields:
        """Return a record with its content in place, noting whatever is absent."""
        fields = self.fields.get(record_id)
        if fields is None:
            missing.append(Gap(record_id, "", self._state(record_id)))
            return {"behavior": ""}

        def absent(path: str, ref: Fields) -> str:
            missing.append(Gap(record_id, path, self._state(ref["sha256"])))
            return f"[{missing[-1].state}]"

        resolve_content(fields, self._content, absent)
        return fields

    def _state(self, key: str) -> str:
        return "erased" if key in self._erased else "withheld"


def _read(record_id: str, fields: Fields, answer: Explanation) -> None:
    behavior = fields["behavior"]

    def found(field: str, value: Any) -> Finding:
        return Finding(record_id, behavior, field, value)

    if behavior in _DATA:
        data = _picked(fields, _DATA[behavior])
        if behavior == "ToolCalling":
            data = {"tool": fields["tool_meta"].get("name") or fields.get("description"), **data}
        if "trigger_payload" in fields:
            data["trigger_payload"] = fields["trigger_payload"]
            del data["trigger_payload_summary"]
        answer.data.append(found("", data))
    for name in ("inputs", "sources"):
        answer.data += [found(f"{name}[{at}]", v) for at, v in enumerate(fields.get(name, ()))]
    for path, claims in claims_in(fields, decode_exactly):
        for name, value in _picked(claims, _ALTERNATIVES).items():
            values = value if isinstance(value, list) else [value]
            answer.alternatives += [found(path + name, one) for one in values]
        answer.confidence += [found(path + k, v) for k, v in _picked(claims, _CONFIDENCE).items()]
    answer.commitments += _commitments(record_id, fields)


def _commitments(record_id: str, fields: Fields) -> list[Finding]:
    behavior = fields["behavior"]
    if behavior not in _COMMITMENT:
        return []
    return [Finding(record_id, behavior, "", _picked(fields, _COMMITMENT[behavior]))]


def _picked(fields: Fields, names: Sequence[str]) -> Fields:
    return {name: fields[name] for name in names if fields.get(name) not in (None, "")}
