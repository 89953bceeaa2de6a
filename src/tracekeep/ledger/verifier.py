"""Checking a proof against keys that the caller trusts. No I/O.

In order:

1. The first line is a header in a format that this release knows.
2. A pinned key signed the checkpoint, and each earlier checkpoint of the same Trace.
3. Each leaf has its stated hash and position, and commits to the body shown with it.
4. With agent keys, one of them signed each submitted record.
5. Each piece of content has its hash, and a record above it cites it.
6. The lines cover the tree once, in order, and give the checkpoint's root.
7. The same lines give the root of each earlier checkpoint.
8. Each anchor is of a beginning of these lines, and counts if a trust root vouches for it.
9. The entries are all that the scope claims.
"""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import msgspec

from tracekeep.errors import InvalidInputError
from tracekeep.ledger import leaf as leaves
from tracekeep.ledger import proof, scopes
from tracekeep.ledger.anchors.judge import AnchorJudge, Roots
from tracekeep.ledger.content import Fields, content_refs
from tracekeep.ledger.coverage import Coverage
from tracekeep.ledger.errors import VerificationError
from tracekeep.ledger.ids import id_text
from tracekeep.ledger.leaf import Leaf
from tracekeep.ledger.merkle import leaf_hash
from tracekeep.ledger.note import Checkpoint, Verifier
from tracekeep.ledger.report import Fault, FaultKind, Report

_MOST_FAULTS = 100
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_body = msgspec.json.Decoder(Fields).decode


class ProvenRecord(NamedTuple):
    """A record in a proof's scope. `body` is None if it was erased or withheld."""

    position: int
    record_id: str
    logged_at: int
    body: bytes | None


class Opened(NamedTuple):
    """A proof that passed, with what it holds."""

    report: Report
    records: list[ProvenRecord]
    content: dict[str, bytes]
    erased: set[str]  # The record ids and content hashes that its notices name.
    checkpoint: str = ""
    anchors: Sequence[proof.AnchorLine] = ()  # As enclosed; `report.anchors` has those that count.


def verify_lines(
    lines: Iterable[bytes],
    keys: Sequence[Verifier] | None,
    *,
    earlier: Sequence[Checkpoint] = (),
    agent_keys: Sequence[Verifier] = (),
    roots: Roots | None = None,
    keep: bool = False,
) -> Opened:
    """Check a proof or raise `VerificationError`. `keys=None` leaves step 2 out, and says so."""
    check = _Check(keys, earlier, agent_keys, roots or Roots(), keep)
    with suppress(_Stop):
        check.run(iter(lines))
    report = check.opened.report
    if report.faults:
        report.fail()
        raise VerificationError(report)
    report.ok = keys is not None
    if keys is None:
        report.level = None
    return check.opened


class _Stop(Exception):
    """Reading on would say nothing more."""


class _Check:
    def __init__(
        self,
        keys: Sequence[Verifier] | None,
        earlier: Sequence[Checkpoint],
        agent_keys: Sequence[Verifier],
        roots: Roots,
        keep: bool,
    ) -> None:
        self._keys = keys
        self._earlier = earlier
        self._agent_keys = agent_keys
        self._keep = keep
        self._report = Report()
        self.opened = Opened(self._report, [], {}, set())
        self._line: int | None = 0
        self._bodiless: list[str] = []
        self._cited: dict[str, bool] = {}  # Content that records cite, and whether it has come.
        self._unchecked_signatures = 0
        self._unknown_lines: Counter[str] = Counter()
        self._anchors: list[tuple[int | None, proof.AnchorLine]] = []
        self._scope_stop = 0
        log_names = {key.name for key in keys or ()}
        self._anchor_judge = AnchorJudge(roots, log_names, self._report, self._fault)

    def run(self, lines: Iterator[bytes]) -> None:
        filled = self._filled(lines)
        header = self._header(next(filled, b""))
        checkpoint = self._checkpoints(header)
        self.opened = self.opened._replace(checkpoint=header.checkpoint)
        sizes = [earlier.size for earlier in self._earlier]
        self._coverage = Coverage(checkpoint.size, sizes, self._fault)
        self._judge = scopes.judge_for(header.scope, self._fault)
        ended = self._body(filled)
        self._line = None
        root = self._coverage.finish()
        if root is not None and root != checkpoint.root:
            self._fault("wrong_root", "the entries and hashes do not give the signed root")
        if not ended and root is not None:
            self._fault("cut_tail", "the file ends before its last line")
        if not self._report.faults:
            self._growth(checkpoint)
            self._judge_anchors()
            self._summarise()

    def _fault(self, kind: FaultKind, message: str, position: int = -1, leaf: bytes = b"") -> None:
        record_id = id_text(Leaf.parse(leaf).record_id) if leaf else None
        place = position if position >= 0 else None
        self._report.faults.append(Fault(kind, message, place, record_id, self._line or None))
        if len(self._report.faults) >= _MOST_FAULTS:
            raise _Stop

    def _fatal(self, kind: FaultKind, message: str) -> _Stop:
        self._fault(kind, message)
        return _Stop()

    def _filled(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        for self._line, line in enumerate(lines, 1):
            if line and not line.isspace():
                yield line

    def _header(self, line: bytes) -> proof.Header:
        line = line.removeprefix(BOM_UTF8)
        try:
            first = msgspec.json.decode(line, type=proof.AnyLine)
            if first.type == proof.FORMAT and first.version > proof.VERSION:
                raise self._fatal(
                    "unverifiable",
                    f"the proof has format {first.version} and this release reads up to "
                    f"{proof.VERSION}; upgrade tracekeep",
                )
            return msgspec.json.decode(line, type=proof.Header)
        except _UNREADABLE as error:
            raise self._fatal(
                "malformed",
                f"not a tracekeep proof, which is UTF-8 with one JSON object a line: {error}",
            ) from None

    def _checkpoints(self, header: proof.Header) -> Checkpoint:
        try:
            checkpoint = Checkpoint.parse(header.checkpoint)
        except InvalidInputError as error:
            raise self._fatal("malformed", str(error)) from None
        report = self._report
        report.scope, report.agent_name = scopes.describe(header.scope), header.agent_name
        report.agent_id, report.tree_size = checkpoint.origin.rpartition("/")[2], checkpoint.size
        self._line = None
        report.key = self._signer(checkpoint, "the proof's checkpoint")
        for earlier in self._earlier:
            if earlier.origin != checkpoint.origin:
                raise self._fatal(
                    "wrong_log",
                    f"the earlier checkpoint is of {earlier.origin}, "
                    f"the proof of {checkpoint.origin}",
                )
            self._signer(earlier, "the earlier checkpoint")
        return checkpoint

    def _signer(self, checkpoint: Checkpoint, which: str) -> str | None:
        if self._keys is None:
            return None
        if not checkpoint.claimed_by(self._keys):
            signers = ", ".join(f"{name}+{sig[:4].hex()}" for name, sig in checkpoint.signatures)
            raise self._fatal("untrusted_key", f"{which} is signed by {signers}, not a pinned key")
        key = checkpoint.signed_by(self._keys)
        if key is None:
            raise self._fatal("bad_signature", f"{which} was changed after it was signed")
        if checkpoint.origin.rpartition("/")[0] != key.name:
            raise self._fatal("wrong_log", f"{which} is not of a Trace of {key.name}")
        return str(key)

    def _body(self, lines: Iterator[bytes]) -> bool:
        for text in lines:
            try:
                line = proof.decode_line(text)
            except _UNREADABLE as error:
                self._unreadable(text, error)
                continue
            if type(line) is proof.EntryLine:
                self._entry(line)
            elif type(line) is proof.SubtreeLine:
                self._coverage.add(line.index << line.level, line.level, line.hash)
                self._judge.hidden(line.index << line.level)
            elif type(line) is proof.ContentLine:
                self._content(line)
            elif type(line) is proof.AnchorLine:
                self._anchors.append((self._line, line))
                self._coverage.want([line.size, *line.sizes])
            else:
                if next(lines, None):
                    self._fault("inserted", "the file goes on after its last line")
                return True
        return False

    def _unreadable(self, text: bytes, error: Exception) -> None:
        with suppress(*_UNREADABLE):
            kind = msgspec.json.decode(text, type=proof.AnyLine).type
            if kind not in proof.KNOWN_TYPES:
                self._unknown_lines[kind[:40]] += 1
                return
        self._fault("malformed", f"the line cannot be read: {error}")

    def _entry(self, line: proof.EntryLine) -> None:
        position = line.position
        self._coverage.add(position, 0, line.hash)
        if leaf_hash(line.leaf) != line.hash:
            return self._fault("edited", "the leaf does not have its stated hash", position)
        if len(line.leaf) != leaves.LAYOUT.size or line.leaf[0] != leaves.VERSION:
            raise self._fatal("unverifiable", "the leaf has a layout that this release cannot read")
        leaf = Leaf.parse(line.leaf)
        if leaf.position != position:
            self._fault("reordered", f"it was logged at {leaf.position}", position, line.leaf)
        body = None if line.body is None else line.body.encode()
        try:
            fields = None if body is None else self._record(line, leaf, body)
            in_scope = self._coverage.in_order and self._judge.holds(leaf, fields)
        except (*_UNREADABLE, AttributeError, KeyError, TypeError):
            return self._fault("malformed", "the body is not a record", position, line.leaf)
        if in_scope:
            self._report.records += 1
            self._scope_stop = position + 1
            if body is None:
                self._bodiless.append(id_text(leaf.record_id))
            if self._keep:
                proven = ProvenRecord(position, id_text(leaf.record_id), leaf.logged_at, body)
                self.opened.records.append(proven)
        return None

    def _record(self, line: proof.EntryLine, leaf: Leaf, body: bytes) -> Fields | None:
        def fault(kind: FaultKind, message: str) -> None:
            self._fault(kind, message, line.position, line.leaf)

        if not line.salt or leaves.commitment(line.salt, body) != leaf.commitment:
            fault("edited", "the record's bytes are not the ones that were logged")
            return None
        fields = _decode_body(body)
        if fields["agent_id"].lower() != self._report.agent_id:
            fault("wrong_log", "the record names another agent")
        if bytes.fromhex(fields["record_id"].replace("-", "")) != leaf.record_id:
            fault("edited", "the record and its leaf have different ids")
        for ref in content_refs(fields).values():
            self._cited.setdefault(ref["sha256"], False)
        if leaf.kind == leaves.NOTICE:
            # A notice needs no agent's signature, so it must not be able to pass as the agent's.
            if fields["behavior"] != "Other" or fields["session_id"] != leaves.NOTICE_SESSION:
                fault("inserted", "a record of the agent is marked as a notice of the log")
            elif fields["label"] == leaves.ERASURE_LABEL:
                self.opened.erased.update(fields["data"]["record_ids"], fields["data"]["content"])
        elif not self._agent_keys:
            self._unchecked_signatures += line.signature is not None
        elif not line.signature:
            fault("unsigned", "the agent did not sign this record")
        elif any(k.accepts(leaves.agent_message(body), line.signature) for k in self._agent_keys):
            self._report.agent_signed += 1
        else:
            fault("bad_signature", "no pinned agent key made this record's signature")
        return fields

    def _content(self, line: proof.ContentLine) -> None:
        data = line.data()
        if sha256(data).hexdigest() != line.sha256:
            self._fault("edited", f"content {line.sha256[:64]} does not have that hash")
        elif line.sha256 in self._cited:
            self._cited[line.sha256] = True
            if self._keep:
                self.opened.content[line.sha256] = data
        elif not self._report.faults and self._coverage.in_order:
            self._fault("inserted", f"no record above cites content {line.sha256}")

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
            else:
                self._report.grew_from.append(earlier.size)

    def _judge_anchors(self) -> None:
        for number, anchor in self._anchors:
            self._line = number
            self._anchor_judge.judge(anchor, self._coverage.earlier_roots, self._scope_stop)
        self._line = None
        self._anchor_judge.finish()
        self.opened = self.opened._replace(anchors=[anchor for _, anchor in self._anchors])

    def _summarise(self) -> None:
        report, erased = self._report, self.opened.erased
        report.erased = sum(record_id in erased for record_id in self._bodiless)
        report.withheld = len(self._bodiless) - report.erased
        absent = [digest for digest, came in self._cited.items() if not came]
        report.content = len(self._cited) - len(absent)
        report.content_erased = sum(digest in erased for digest in absent)
        report.content_withheld = len(absent) - report.content_erased
        report.complete, report.completeness = self._judge.finish()
        if report.complete and report.withheld:
            report.complete = False
            report.completeness = "every leaf in scope is here, but some records are withheld"
        report.not_checked = list(self._not_checked())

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
        for kind, count in self._unknown_lines.items():
            yield f"{count} lines of type {kind!r}, which this release does not know."
        yield "The agent's name: only its id is signed."
        yield "That the records are true, or their times right: they are unchanged since signing."
