"""Choosing the anchors that a proof carries."""

from collections.abc import Iterator

from tracekeep.ledger.anchors.tree import AnchorLog, still_holds
from tracekeep.ledger.signing.merkle import prove_inclusion
from tracekeep.ledger.storage.store import AnchorLeafRow, AnchorRow
from tracekeep.ledger.storage.tree import StoredTree
from tracekeep.ledger.verifying.lines import AnchorLine


def anchor_lines(
    trace: StoredTree, span: range, *, every: bool, whole_log: bool
) -> Iterator[AnchorLine]:
    """For each endpoint, yield the oldest anchor over the start of `span` and over its end.

    If none reaches the end, the one that gets furthest stands in. `every` adds those between.
    `whole_log` adds a witness's newest anchor, with all the leaves under it.
    """
    for log, target in trace.view.anchor_sources() if span else ():
        source = _Source(trace, AnchorLog(trace.view, log), target)
        found = source.oldest_over(span.start)
        while found:
            anchor, leaf = found
            if still_holds(trace, leaf):
                yield source.line(anchor, leaf)
            if leaf.size >= span.stop:
                break
            found = source.oldest_over(leaf.size) if every else source.furthest(leaf.size, span)
        if whole_log:
            yield from source.opened()


class _Source:
    """One endpoint's anchors of one Trace."""

    def __init__(self, trace: StoredTree, log: AnchorLog, target: str) -> None:
        self._trace, self._log, self._target = trace, log, target
        self._view, self._agent = trace.view, trace.agent.number

    def oldest_over(self, position: int) -> tuple[AnchorRow, AnchorLeafRow] | None:
        leaf = self._view.first_anchor_leaf(self._log.name, self._agent, position + 1)
        anchor = leaf and self._view.first_anchor(self._log.name, self._target, leaf.position + 1)
        return self._with_leaf(anchor)

    def furthest(self, reached: int, span: range) -> tuple[AnchorRow, AnchorLeafRow] | None:
        newest = self._newest()
        if newest is None or newest[1].size <= reached:
            return None
        return self.oldest_over(min(newest[1].size, span.stop) - 1)

    def opened(self) -> Iterator[AnchorLine]:
        newest = self._newest()
        if newest and newest[0].kind == "witness" and still_holds(self._trace, newest[1]):
            line = self.line(*newest)
            rows = self._view.anchor_leaves(self._log.name, 0, newest[0].size)
            line.leaves = [row.leaf for row in rows]
            line.sizes = [row.size for row in rows if row.agent == self._agent]
            yield line

    def line(self, anchor: AnchorRow, leaf: AnchorLeafRow) -> AnchorLine:
        path = prove_inclusion(leaf.position, anchor.size, self._log.subtree)
        return AnchorLine(anchor.kind, leaf.size, leaf.position, path, anchor.note, anchor.receipt)

    def _newest(self) -> tuple[AnchorRow, AnchorLeafRow] | None:
        return self._with_leaf(self._view.last_anchor(self._log.name, self._target))

    def _with_leaf(self, anchor: AnchorRow | None) -> tuple[AnchorRow, AnchorLeafRow] | None:
        if anchor is None:
            return None
        leaf = self._view.last_anchor_leaf(self._log.name, self._agent, anchor.size)
        return (anchor, leaf) if leaf else None
