"""Checking a proof against keys that the caller trusts. No I/O.

In order:

1. The first line is a header in a format that this release knows.
2. A pinned key signed the checkpoint, and each earlier checkpoint of the same Trace. A signature
   on the header holds, and the Trace is the expected agent's.
3. Each leaf has its stated hash and position, and commits to the body shown with it.
4. With agent keys, one of them signed each submitted record, and none is there twice.
5. Each piece of content has its hash, and follows the first record that cites it.
6. The lines cover the tree once, in order, and give the checkpoint's root.
7. The same lines give the root of each earlier checkpoint.
8. Each anchor is of a beginning of these lines, and counts if a trust root vouches for it.
9. The entries are all that the scope claims.
10. Every body and piece of content in scope is shown, or a later notice says that it was erased.
11. An upstream proof encloses a proof of what its records cite, and each passes these checks.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import chain, groupby
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.anchors.judge import AnchorJudge, Roots
from tracekeep.ledger.errors import VerificationError
from tracekeep.ledger.records.content import Fields, ref_slots
from tracekeep.ledger.records.ids import id_bytes, id_text, is_uuid
from tracekeep.ledger.records.origins import origin_of
from tracekeep.ledger.signing import leaf as leaves
from tracekeep.ledger.signing.leaf import Leaf
from tracekeep.ledger.signing.merkle import leaf_hash
from tracekeep.ledger.signing.note import Checkpoint, Verifier
from tracekeep.ledger.signing.statement import ForgedStatement, signer_of
from tracekeep.ledger.verifying import lines as proof
from tracekeep.ledger.verifying import scopes
from tracekeep.ledger.verifying.cited import Citations
from tracekeep.ledger.verifying.coverage import Coverage
from tracekeep.ledger.verifying.reader import UNREADABLE, ProofReader, Stop
from tracekeep.ledger.verifying.report import FaultKind, Report

_decode_body = msgspec.json.Decoder(Fields).decode


class ProvenRecord(NamedTuple):
    """A record in a proof's scope. `body` is None if it was erased or withheld."""

    position: int
    record_id: str
    logged_at: int
    body: bytes | None


class Verified(NamedTuple):
    """A proof that passed."""

    report: Report
    erased: set[str]  # The record ids and content hashes that its notices name.
    checkpoint: str
    anchors: list[proof.AnchorLine]  # As enclosed; `report.anchors` has those that count.


class Opened(NamedTuple):
    """A proof that passed, with all the records and content that it holds."""

    report: Report
    erased: set[str]
    checkpoint: str
    anchors: list[proof.AnchorLine]
    records: list[ProvenRecord]
    content: dict[str, bytes]


class Sink(Protocol):
    """Takes what a proof holds as it is read. None of it is proved until the check returns."""

    def record(self, record: ProvenRecord, fields: Fields | None) -> None: ...
    def content(self, sha256: str, data: bytes) -> None: ...


class Pinned(NamedTuple):
    """What the verifier brings. With `keys=None` step 2 is left out, and the report says so."""

    keys: Sequence[Verifier] | None
    earlier: Sequence[Checkpoint] = ()
    agent_keys: Sequence[Verifier] = ()
    roots: Roots = Roots()
    agent: str | None = None  # The id, or the signed name, that the Trace must have.
    partial: bool = False  # Whether a proof passes although something in scope is not shown.
    # Given the signed note, returns earlier checkpoints that this verifier accepted itself. Their
    # signatures are not checked again, since their key may have been retired since.
    recall: Callable[[str], Sequence[Checkpoint]] = lambda note: ()


class Holdings:
    """A sink that keeps everything."""

    def __init__(self) -> None:
        self._records: list[ProvenRecord] = []
        self._content: dict[str, bytes] = {}

    def record(self, record: ProvenRecord, fields: Fields | None) -> None:
        self._records.append(record)

    def content(self, sha256: str, data: bytes) -> None:
        self._content[sha256] = data

    def opened(self, verified: Verified) -> Opened:
        return Opened(*verified, self._records, self._content)


def verify_lines(lines: Iterable[bytes], pinned: Pinned, *sinks: Sink) -> Verified:
    """Check a proof, or raise `VerificationError`."""
    report = Report()
    with suppress(Stop):
        verified = _Check(ProofReader(lines, report.faults), pinned, sinks, report).run()
    if report.faults:
        report.fail()
        raise VerificationError(report)
    report.ok = pinned.keys is not None
    if not report.ok:
        report.level = None
    return verified


def withheld_for(reason: str | None) -> str:
    return "withheld, and said to hold a secret" if reason == proof.SECRET else "withheld"


class _Check:
    def __init__(
        self,
        reader: ProofReader,
        pinned: Pinned,
        sinks: Sequence[Sink],
        report: Report,
        enclosing: "_Check | None" = None,
    ) -> None:
        self._pinned, self._enclosing = pinned, enclosing
        self._citations: Citations | None = enclosing._citations if enclosing else None
        self._enclosed: list[Verified] = []
        self._enclosed_unknowns: list[str] = []
        self._reader, self._fault, self._fatal = reader, reader.fault, reader.fatal
        self._keys, self._earlier, self._agent_keys = pinned.keys, pinned.earlier, pinned.agent_keys
        self._agent, self._partial, self._recall = pinned.agent, pinned.partial, pinned.recall
        self._sinks = sinks
        self._report = report
        self._erased: set[str] = set()
        self._bodiless: list[tuple[Leaf, str | None]] = []  # Each with the prover's reason.
        self._cited: set[str] = set()
        self._awaited: dict[str, Leaf] = {}  # Content that has not come, and the first to cite it.
        self._due: set[str] = set()  # What the latest record was the first to cite.
        self._unchecked_signatures = 0
        self._agent_signed: set[bytes] = set()
        self._newer_leaves = 0
        self._anchors: list[tuple[int | None, proof.AnchorLine]] = []
        self._last_in_scope: Leaf | None = None
        log_names = {key.name for key in pinned.keys or ()}
        self._anchor_judge = AnchorJudge(pinned.roots, log_names, report, self._fault)

    def run(self) -> Verified:
        header = self._reader.header(proof.Header, proof.VERSION_WITH_RESETS)
        self._scope = header.scope
        if self._enclosing:
            self._enclosing._check_meant_for_this(header)
        elif header.scope.kind == "upstream":
            self._citations = Citations()
        elif header.scope.kind not in proof.SCOPES:
            message = f"this release knows no scope {header.scope.kind!r:.40}; upgrade tracekeep"
            raise self._fatal("unverifiable", message)
        checkpoint = self._checkpoints(header)
        sizes = [earlier.size for earlier in self._earlier]
        self._coverage = Coverage(checkpoint.size, sizes, self._fault)
        self._clock_was_reset = checkpoint.clock_was_reset
        is_signed = header.signature is not None
        self._judge = scopes.judge_for(header.scope, self._reader, checkpoint, is_signed)
        self._body()
        self._reader.number = None
        root = self._coverage.finish()
        if root is not None and root != checkpoint.root:
            self._fault("wrong_root", "the entries and hashes do not give the signed root")
        if not self._reader.ended and root is not None:
            self._fault("cut_tail", "the file ends before its last line")
        # Only now, so that a forged leaf cannot pass for a newer one.
        if self._newer_leaves and not self._report.faults:
            message = f"{self._newer_leaves} leaves are of a newer kind; upgrade tracekeep"
            self._fault("unverifiable", message)
        if not self._report.faults:
            self._growth(checkpoint)
            self._judge_anchors()
            self._summarise()
        anchors = [anchor for _, anchor in self._anchors]
        return Verified(self._report, self._erased, header.checkpoint, anchors)

    def _checkpoints(self, header: proof.Header) -> Checkpoint:
        try:
            checkpoint = Checkpoint.parse(header.checkpoint)
        except InvalidInputError as error:
            raise self._fatal("malformed", str(error)) from None
        report = self._report
        report.scope, report.agent_name = scopes.describe(header.scope), header.agent_name
        report.agent_id, report.tree_size = checkpoint.trace.rpartition("/")[2], checkpoint.size
        self._reader.number = None
        report.key = self._signer(checkpoint, "the proof's checkpoint")
        given = self._earlier
        self._earlier = [*given, *self._recall(header.checkpoint)]
        for earlier in self._earlier:
            if earlier.trace != checkpoint.trace:
                raise self._fatal(
                    "wrong_log",
                    f"the earlier checkpoint is of {earlier.origin}, "
                    f"the proof of {checkpoint.origin}",
                )
        for earlier in given:
            self._signer(earlier, "the earlier checkpoint")
        self._whose(header, checkpoint)
        return checkpoint

    def _whose(self, header: proof.Header, checkpoint: Checkpoint) -> None:
        report, agent = self._report, self._agent
        keys = checkpoint.keys_of_log(self._keys or ())
        try:
            signer = signer_of(header.statement(checkpoint.text), header.signature, keys)
        except ForgedStatement:
            message = "the proof's scope or its agent's name was changed after it was signed"
            raise self._fatal("bad_signature", message) from None
        report.name_signed = signer is not None
        if agent is None or agent.lower() == report.agent_id:
            return
        # An agent may be named like another's id.
        if is_uuid(agent) or agent != report.agent_name:
            raise self._fatal("wrong_log", f"the proof is of agent {report.agent_id}, not {agent}")
        if not report.name_signed:
            raise self._fatal(
                "unsigned", "the proof's name for its agent is not signed; give the id"
            )

    def _signer(self, checkpoint: Checkpoint, which: str) -> str | None:
        if self._keys is None:
            return None
        claims = checkpoint.claimed_by(self._keys)
        if not claims:
            message = f"{which} is signed by {checkpoint.signers()}, not a pinned key"
            raise self._fatal("untrusted_key", message)
        if not checkpoint.signed_by(self._keys):
            raise self._fatal("bad_signature", f"{which} was changed after it was signed")
        for key, _ in reversed(claims):
            if checkpoint.trace.rpartition("/")[0] == key.name:
                return str(key)
        raise self._fatal("wrong_log", f"{which} is not of a Trace of {key.name}")

    def _body(self) -> None:
        lines = self._reader.body(proof.BodyLine)
        for line in lines:
            if type(line) is proof.EntryLine:
                self._entry(line)
            elif type(line) is proof.ContentLine:
                self._content(line)
            elif type(line) is proof.SubtreeLine:
                self._coverage.add(line.index << line.level, line.level, line.hash)
                self._judge.hidden(line.index << line.level)
            elif type(line) is proof.CitedLine:
                self._enclosed_proofs(chain([line], lines))
            else:
                self._anchors.append((self._reader.number, line))
                self._coverage.want([line.size, *line.sizes])

    def _enclosed_proofs(self, lines: Iterable[proof.Line]) -> None:
        if self._citations is None or self._enclosing:
            raise self._fatal("inserted", "only an upstream proof encloses others")
        self._citations.is_enclosed = True
        for agent_id, group in groupby(map(self._as_cited, lines), lambda line: line.agent_id):
            agent_keys = self._agent_keys if agent_id == self._report.agent_id else ()
            pinned = Pinned(self._keys, (), agent_keys, self._pinned.roots, agent_id, partial=True)
            report = Report()
            reader = ProofReader((bytes(line.line) for line in group), report.faults)
            with suppress(Stop):
                self._enclosed.append(_Check(reader, pinned, self._sinks, report, self).run())
            self._enclosed_unknowns += reader.not_checked()
            for fault in report.faults:
                where = f"in the cited Trace of {agent_id[:36]}"
                self._fault(fault.kind, f"{where}: {replace(fault, line=None)}")

    def _as_cited(self, line: proof.Line) -> proof.CitedLine:
        if not isinstance(line, proof.CitedLine):
            raise self._fatal("reordered", "a line of the proof follows those that it encloses")
        return line

    def _check_meant_for_this(self, enclosed: proof.Header) -> None:
        """Two owners may use one id, so the log itself must say that these records are meant."""
        meant = proof.Scope(proof.CITED, self._scope.record_id, cited_by=self._report.agent_id)
        if enclosed.scope != meant:
            raise self._fatal("inserted", "an enclosed proof was made for another record")

    def _entry(self, line: proof.EntryLine) -> None:
        position, report = line.position, self._report
        self._coverage.add(position, 0, line.hash)
        self._due.clear()
        if leaf_hash(line.leaf) != line.hash:
            return self._fault("edited", "the leaf does not have its stated hash", position)
        if (leaf := leaves.known_leaf(line.leaf)) is None:
            self._newer_leaves += 1
            return None
        if leaf.position != position:
            self._fault("reordered", f"it was logged at {leaf.position}", position, line.leaf)
        body = None if line.body is None else line.body.encode()
        try:
            fields = None if body is None else self._record(line, leaf, body)
            in_scope = self._coverage.in_order and self._judge.holds(leaf, fields)
            if self._citations:
                self._citations.read(report.agent_id, leaf, fields)
            if in_scope and fields and leaf.kind == leaves.SUBMITTED:
                origin = origin_of(fields)
                report.origins[origin] = report.origins.get(origin, 0) + 1
        except (*UNREADABLE, AttributeError, KeyError, TypeError, ValueError):
            return self._fault("malformed", "the body is not a record", position, line.leaf)
        if in_scope:
            report.records += 1
            self._last_in_scope = leaf
            if body is None:
                self._bodiless.append((leaf, line.reason))
                self._erased.discard(id_text(leaf.record_id))
            if self._sinks and not report.faults:
                proven = ProvenRecord(position, id_text(leaf.record_id), leaf.logged_at, body)
                for sink in self._sinks:
                    sink.record(proven, fields)
        return None

    def _record(self, line: proof.EntryLine, leaf: Leaf, body: bytes) -> Fields | None:
        if not line.salt or leaves.commitment(line.salt, body) != leaf.commitment:
            self._entry_fault(
                line, "edited", "the record's bytes are not the ones that were logged"
            )
            return None
        fields = _decode_body(body)
        if fields["agent_id"].lower() != self._report.agent_id:
            self._entry_fault(line, "wrong_log", "the record names another agent")
        if id_bytes(fields["record_id"]) != leaf.record_id:
            self._entry_fault(line, "edited", "the record and its leaf have different ids")
        for holder, key, _ in ref_slots(fields):
            digest = holder[key]["sha256"]
            self._erased.discard(digest)  # It was stored again, so an earlier notice is no excuse.
            if digest not in self._cited:
                self._cited.add(digest)
                self._due.add(digest)
                self._awaited[digest] = leaf
        if leaf.kind == leaves.NOTICE:
            # A notice needs no agent's signature, so it must not be able to pass as the agent's.
            if fields["behavior"] != "Other" or fields["session_id"] != leaves.NOTICE_SESSION:
                self._entry_fault(
                    line, "inserted", "a record of the agent is marked as a notice of the log"
                )
            elif fields["label"] == leaves.ERASURE_LABEL:
                self._erased.update(fields["data"]["record_ids"], fields["data"]["content"])
        elif not self._agent_keys:
            if line.signature is not None:
                self._unchecked_signatures += 1
        elif not line.signature:
            self._entry_fault(line, "unsigned", "the agent did not sign this record")
        elif leaf.record_id in self._agent_signed:
            self._entry_fault(
                line, "inserted", "the agent signed this record once, and it was logged again"
            )
        elif any(k.accepts(leaves.agent_message(body), line.signature) for k in self._agent_keys):
            self._agent_signed.add(leaf.record_id)
            self._report.agent_signed += 1
        else:
            self._entry_fault(
                line, "bad_signature", "no pinned agent key made this record's signature"
            )
        return fields

    def _entry_fault(self, line: proof.EntryLine, kind: FaultKind, message: str) -> None:
        self._fault(kind, message, line.position, line.leaf)

    def _content(self, line: proof.ContentLine) -> None:
        data = line.data()
        if sha256(data).hexdigest() != line.sha256:
            self._fault("edited", f"content {line.sha256[:64]} does not have that hash")
        elif line.sha256 in self._due:
            self._due.remove(line.sha256)
            del self._awaited[line.sha256]
            for sink in self._sinks:
                sink.content(line.sha256, data)
        elif not self._report.faults and self._coverage.in_order:
            message = f"content {line.sha256} does not follow the first record that cites it"
            self._fault("inserted", message)

    def _growth(self, checkpoint: Checkpoint) -> None:
        for earlier in self._earlier:
            root = self._coverage.earlier_roots.get(earlier.size)
            if earlier.size > checkpoint.size:
                self._fault(
                    "cut_tail",
                    f"the earlier checkpoint has {earlier.size} entries and the proof's only "
                    f"{checkpoint.size}: the log was cut, or the proof is the older of the two",
                    checkpoint.size,
                )
            elif root is None:
                self._fault(
                    "unverifiable",
                    f"the proof lacks the hashes that link it to a checkpoint of size "
                    f"{earlier.size}; ask for one made with `prove --checkpoint` and that file",
                )
            elif root != earlier.root:
                self._fault(
                    "rewritten",
                    f"the first {earlier.size} entries are not those of the earlier checkpoint: "
                    "the key holder signed two histories",
                )
            elif earlier.clock_was_reset and not checkpoint.clock_was_reset:
                self._fault("rewritten", "the earlier checkpoint has a clock reset, and this none")
            else:
                self._report.grew_from.append(earlier.size)

    def _judge_anchors(self) -> None:
        stop = self._last_in_scope.position + 1 if self._last_in_scope else 0
        for number, anchor in self._anchors:
            self._reader.number = number
            self._anchor_judge.judge(anchor, self._coverage.earlier_roots, stop)
        self._reader.number = None
        self._anchor_judge.finish()

    def _summarise(self) -> None:
        report = self._report
        report.complete, report.completeness = self._judge.finish()
        report.scope = self._judge.description
        self._count_absent()
        if self._citations and not self._enclosing:
            self._add_enclosed()
            self._citations.finish(self._reader, has_withheld=report.withheld > 0)
        report.lacks(self._reader.judge_missing(partial=self._partial))
        report.last_logged_at = self._last_in_scope.logged_at if self._last_in_scope else None
        report.clock_resets = self._judge.resets
        report.not_checked = list(self._not_checked())

    def _add_enclosed(self) -> None:
        for cited, erased, *_ in self._enclosed:
            if self._report.name_signed and not cited.name_signed:
                self._fault("unsigned", "the log signed this proof, but not one that it encloses")
            self._report.add_cited(cited)
            self._erased |= erased
            for gap in cited.missing:
                self._reader.missing(gap.message, None, gap.record_id)

    def _count_absent(self) -> None:
        report, missing = self._report, self._reader.missing
        for leaf, reason in self._bodiless:
            if (record_id := id_text(leaf.record_id)) in self._erased:
                report.erased += 1
            else:
                report.withheld += 1
                missing(f"the record is {withheld_for(reason)}", leaf.position, record_id)
        report.content = len(self._cited) - len(self._awaited)
        for digest, leaf in self._awaited.items():
            if digest in self._erased:
                report.content_erased += 1
            else:
                report.content_withheld += 1
                message = f"its content {digest[:64]} is withheld"
                missing(message, leaf.position, id_text(leaf.record_id))

    def _not_checked(self) -> Iterator[str]:
        if self._keys is None:
            yield "Who made this proof: no key was pinned, so all of it could be invented."
        yield from self._anchor_judge.not_checked()
        if self._report.only_history_at:
            yield "That nothing was logged, anchored or cut after the witness's time."
        elif self._report.anchors and not self._earlier:
            yield "That the key holder did not also anchor another or a longer history."
        elif not self._earlier:
            yield (
                "That the key holder has not cut the log or signed it anew: only a checkpoint "
                "kept elsewhere shows that, and none was given."
            )
        elif (since := max(earlier.size for earlier in self._earlier)) < self._report.tree_size:
            yield f"That entries from position {since} on were never different."
        if self._unchecked_signatures:
            yield f"The agent's signatures on {self._unchecked_signatures} records: no agent key."
        elif not self._agent_keys:
            yield "That the agent, and not the key holder, wrote the records."
        if self._report.cited_agents and (self._agent_keys or self._earlier):
            yield "The cited agents' signatures and growth: what was given speaks for one Trace."
        if self._clock_was_reset:
            yield "Which log times are wrong: the log's clock has gone back within this Trace."
        yield from self._reader.not_checked()
        yield from self._enclosed_unknowns
        if not self._report.name_signed:
            yield "The agent's name, and that this is the scope that was chosen: neither is signed."
        yield "That the records are true, or their times right: they are unchanged since signing."
