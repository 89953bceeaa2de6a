"""Why a record came about, answered from the graph of records in a proof. No I/O.

Nothing is inferred from prose: an answer is a field that the agent wrote, with its record.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.records.checking import links_and_citations, links_of, parse_record
from tracekeep.ledger.records.claims import claims_in, resolve_content
from tracekeep.ledger.records.content import Fields, decode_exactly
from tracekeep.ledger.records.marks import checked_citations, is_about_itself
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
    # The records of other agents that it relies on, each with that agent's name.
    cited: dict[str, str] = {}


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
            if author := graph.other_author(known, target):
                answer.cited[known] = author
            _read(known, graph.resolved(known, answer.missing), answer)
    answer.missing += [Gap(lost, "", "not in the proof") for lost in sorted(upstream - graph.ids)]
    for known in graph.downstream(target):
        if graph.fields[known]["behavior"] in _COMMITMENT:
            answer.commitments += _commitments(known, graph.resolved(known, answer.missing))
    return answer


class _Graph:
    def __init__(self, proofs: Sequence[Opened]) -> None:
        records = {record.record_id: record for opened in proofs for record in opened.records}
        self.ids = set(records)
        self.fields: dict[str, Fields] = {
            known: decode_exactly(parse_record(record.body).body)
            for known, record in records.items()
            if record.body is not None
        }
        self._names: dict[str, str] = {}
        for report in (opened.report for opened in proofs):
            self._names |= {report.agent_id: report.agent_name, **report.cited_agents}
        self._authors = {known: str(one["agent_id"]).lower() for known, one in self.fields.items()}
        own = proofs[0].report.agent_id if proofs else ""

        def place(known: str) -> tuple[bool, str, int]:
            author = self._authors.get(known, own)
            return author == own, author, records[known].position

        self.order = sorted(records, key=place)
        self._links = {known: self._followed(fields) for known, fields in self.fields.items()}
        self._content = {key: data for opened in proofs for key, data in opened.content.items()}
        self._erased = {key for opened in proofs for key in opened.erased}

    def _followed(self, fields: Fields) -> set[str]:
        """A source that the ledger did not check may name a record of another ledger."""
        at_hand = self.ids.intersection(links_and_citations(fields))
        return {*at_hand, *map(str.lower, links_of(fields)), *checked_citations(fields)}

    def other_author(self, known: str, target: str) -> str | None:
        author = self._authors.get(known)
        if author is None or author == self._authors.get(target):
            return None
        return self._names.get(author) or author

    def find(self, prefix: str) -> str:
        found = [known for known in self.order if known.startswith(prefix.lower())]
        if not found:
            raise NotFoundError(f"the proof has no record {prefix!r:.80}")
        if len(found) > 1:
            raise InvalidInputError(f"{prefix!r} fits several records of the proof; give more")
        return found[0]

    def upstream(self, target: str) -> set[str]:
        reached, queue = {target}, [target]
        while queue:
            new = self._links.get(queue.pop(), set()) - reached
            reached |= new
            queue += new
        return reached

    def downstream(self, target: str) -> Iterator[str]:
        """Yield the later records of the target's cycle that are built on it."""
        session_id = self.fields.get(target, {}).get("session_id")
        reached = {target}
        for known in self.order:
            if reached.isdisjoint(self._links.get(known, ())) or self.other_author(known, target):
                continue
            if self.fields[known]["session_id"] == session_id:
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
        for at, value in enumerate(fields.get(name, ())):
            if not is_about_itself(value):
                answer.data.append(found(f"{name}[{at}]", value))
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
