"""Rebuilding a tree from a proof's lines, and naming any line that is out of place. No I/O."""

from collections.abc import Callable, Iterable

from tracekeep.ledger.signing.merkle import EMPTY_ROOT, Frontier
from tracekeep.ledger.verifying.report import FaultKind

ReportFault = Callable[[FaultKind, str, int], None]


class Coverage:
    """The lines must cover each position of the tree once, in order."""

    def __init__(self, size: int, earlier_sizes: Iterable[int], fault: ReportFault) -> None:
        self._size = size
        self._wanted = set(earlier_sizes)
        self._fault = fault
        self._frontier = Frontier()
        self._next = 0
        self._gaps: list[range] = []
        self.in_order = True
        self.earlier_roots = {0: EMPTY_ROOT}

    def want(self, sizes: Iterable[int]) -> None:
        """Keep the root at each of these sizes too, when the lines get there."""
        self._wanted.update(sizes)

    def add(self, start: int, level: int, digest: bytes) -> None:
        stop = start + (1 << level)
        if start == self._next and stop <= self._size:
            self._next = stop
            if self.in_order:
                self._frontier.push(digest, level)
                if stop in self._wanted:
                    self.earlier_roots[stop] = self._frontier.root()
            return
        self.in_order = False
        if stop > self._size:
            self._fault("inserted", f"the checkpoint covers only {self._size} entries", start)
        elif start > self._next:
            self._gaps.append(range(self._next, start))
            self._next = stop
        elif gap := next((gap for gap in self._gaps if start in gap), None):
            self._gaps.remove(gap)
            self._gaps += filter(None, (range(gap.start, start), range(stop, gap.stop)))
            self._fault("reordered", f"this entry comes after entry {self._next - 1}", start)
        else:
            self._fault("inserted", "a second entry claims this position", start)

    def finish(self) -> bytes | None:
        """Report what never came. Return the root, if the lines make a whole tree."""
        for gap in self._gaps:
            self._fault("removed", f"{_span(gap)} missing", gap.start)
        if self._next < self._size:
            self.in_order = False
            missing = _span(range(self._next, self._size))
            self._fault("cut_tail", f"{missing} missing from the end", self._next)
        return self._frontier.root() if self.in_order else None


def _span(gap: range) -> str:
    return f"entry {gap.start} is" if len(gap) == 1 else f"entries {gap.start} to {gap[-1]} are"
