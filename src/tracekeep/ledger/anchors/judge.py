"""Judging a proof's anchors, once its own tree is known to be sound. No I/O."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.anchors.service import Attested, Forged, ReceiptCheck, Untrusted
from tracekeep.ledger.records.ids import is_uuid
from tracekeep.ledger.signing.leaf import agent_prefix, anchor_leaf
from tracekeep.ledger.signing.merkle import Frontier, check_inclusion, leaf_hash
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.verifying.lines import AnchorLine
from tracekeep.ledger.verifying.report import LEVELS, Anchored, FaultKind, Level, Report

LEVEL_OF_KIND: dict[str, Level] = {
    "timestamp": "timestamped",
    "witness": "witnessed",
    "chain": "on-chain",
}


class Roots(NamedTuple):
    """A check for each kind of anchor that the verifier can judge, and the level it demands."""

    checks: Mapping[str, ReceiptCheck] = {}
    level: Level = "signed"


class AnchorJudge:
    def __init__(
        self,
        roots: Roots,
        log_names: Collection[str],
        report: Report,
        fault: Callable[[FaultKind, str], None],
    ) -> None:
        self._roots = roots
        self._log_names = log_names
        self._report = report
        self._fault = fault
        self._doubts: dict[str, None] = {}
        self._counted: dict[Anchored, None] = {}

    def judge(self, line: AnchorLine, prefix_roots: Mapping[int, bytes], stop: int) -> None:
        """`prefix_roots` are the Trace's roots by size; the records in scope end at `stop`."""
        try:
            checkpoint = self._linked(line, prefix_roots)
            if line.leaves:
                self._only_history(line, checkpoint, prefix_roots)
            attested = self._attested(line, checkpoint)
        except Forged as error:
            self._fault("bad_anchor", str(error))
        except Untrusted as error:
            self._doubts[f"A {line.kind[:40]} anchor: {error}."] = None
        else:
            anchored = Anchored(LEVEL_OF_KIND[line.kind], *attested, line.size, line.size >= stop)
            self._counted[anchored] = None
            if line.leaves and line.kind == "witness":
                self._report.only_history_at = max(self._report.only_history_at or 0, attested.time)

    def finish(self) -> None:
        report = self._report
        report.anchors = sorted(
            self._counted, key=lambda one: (LEVELS.index(one.level), one.size, one.time)
        )
        reached: list[Level] = [one.level for one in report.anchors if one.covers_scope]
        report.level = reached[-1] if reached else "signed"
        if LEVELS.index(report.level) < LEVELS.index(self._roots.level) and not report.faults:
            causes = " ".join(self.not_checked()) or "No anchor of that level is in the proof."
            self._fault(
                "unanchored", f"the proof is {report.level}, not {self._roots.level}. {causes}"
            )

    def not_checked(self) -> Iterator[str]:
        yield from self._doubts
        anchors = self._report.anchors
        if anchors and not any(one.covers_scope for one in anchors):
            size = max(one.size for one in anchors)
            yield f"When the records from position {size} on were made: no anchor covers them."

    def _linked(self, line: AnchorLine, prefix_roots: Mapping[int, bytes]) -> Checkpoint:
        try:
            checkpoint = Checkpoint.parse(line.checkpoint)
        except InvalidInputError as error:
            raise Forged(str(error)) from None
        leaf = self._leaf(line.size, prefix_roots)
        if not leaf or not check_inclusion(
            leaf_hash(leaf), line.position, checkpoint.size, line.path, checkpoint.root
        ):
            raise Forged(f"the anchor is not of the first {line.size} entries of this Trace")
        return checkpoint

    def _only_history(
        self, line: AnchorLine, checkpoint: Checkpoint, prefix_roots: Mapping[int, bytes]
    ) -> None:
        tree = Frontier()
        for leaf in line.leaves:
            tree.push(leaf_hash(leaf))
        if (tree.size, tree.root()) != (checkpoint.size, checkpoint.root):
            raise Forged("the anchor log's leaves do not give the anchored root")
        prefix = agent_prefix(self._report.agent_id)
        own = {self._leaf(size, prefix_roots) for size in line.sizes}
        if any(leaf.startswith(prefix) and leaf not in own for leaf in line.leaves):
            self._fault("rewritten", "another or a longer history of this agent was anchored")

    def _attested(self, line: AnchorLine, checkpoint: Checkpoint) -> Attested:
        check = self._roots.checks.get(line.kind)
        if check is None:
            known = line.kind in LEVEL_OF_KIND
            raise Untrusted("no trust root was given for it" if known else "its kind is unknown")
        # A time holds whoever asked for it. A witness vouches for one log's being append-only.
        if line.kind == "witness" and checkpoint.origin not in self._log_names:
            raise Untrusted(f"it is of the log {checkpoint.origin[:80]}, whose key is not pinned")
        return check(checkpoint, line.receipt)

    def _leaf(self, size: int, prefix_roots: Mapping[int, bytes]) -> bytes | None:
        root, agent_id = prefix_roots.get(size), self._report.agent_id
        return anchor_leaf(agent_id, size, root) if root and is_uuid(agent_id) else None
