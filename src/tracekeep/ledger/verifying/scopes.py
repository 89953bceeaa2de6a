"""Whether a proof holds all that its scope claims. Each kind of scope has one judge. No I/O."""

from tracekeep.figures import count
from tracekeep.ledger.records.checking import links_of
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.records.marks import CycleState
from tracekeep.ledger.signing.leaf import NOTICE, Leaf, cycle_key, cycle_tag
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.verifying.lines import CITED, Scope
from tracekeep.ledger.verifying.reader import ProofReader
from tracekeep.ledger.verifying.report import ClockReset

# Release 0.1 enclosed the leaves after a cycle only if there were at most this many.
_MOST_LATER_LEAVES_OF_0_1 = 2000
_ERASED_LINKS = "an erased record does not show what it was built on"


class Judge:
    """Sees the proof's entries and hidden subtrees in order."""

    def __init__(self, scope: Scope, reader: ProofReader) -> None:
        self.scope = scope
        self.fault, self.missing = reader.fault, reader.missing
        self.resets: list[ClockReset] = []
        self.description = describe(scope)

    def holds(self, leaf: Leaf, fields: Fields | None) -> bool:
        """Tell whether an entry is in scope, and not merely there to support the others."""
        raise NotImplementedError

    def hidden(self, position: int) -> None:
        """Note a subtree whose leaves are not shown."""

    def finish(self) -> tuple[bool, str]:
        """Return whether the set is provably complete if nothing is missing, and why."""
        raise NotImplementedError


class _Record(Judge):
    """One record, or with `upstream` all that it is built on."""

    def __init__(self, scope: Scope, reader: ProofReader) -> None:
        super().__init__(scope, reader)
        self._target = (scope.record_id or "").lower()
        self._seen: set[str] = set()
        self._cited: dict[str, int] = {}
        self._held: dict[str, int] = {}
        self._last_bodiless = -1

    def holds(self, leaf: Leaf, fields: Fields | None) -> bool:
        record_id = id_text(leaf.record_id)
        if record_id != self._target and (self.scope.kind == "record" or leaf.kind == NOTICE):
            if fields is not None:  # A notice may be cited, though it is here for what it erases.
                self._seen.add(record_id)
            return False
        self._seen.add(record_id)
        self._held[record_id] = leaf.position
        if fields is None:
            self._last_bodiless = leaf.position
        elif self.scope.kind == "upstream":
            for link in links_of(fields):
                self._cited.setdefault(link.lower(), leaf.position)
        return True

    def finish(self) -> tuple[bool, str]:
        if self._target not in self._seen:
            self.fault("removed", f"record {self._target} is not in the proof", -1)
        removed = {link: at for link, at in self._cited.items() if link not in self._seen}
        for link, position in removed.items():
            self.fault("removed", f"this record cites {link}, which is missing", position)
        if self.scope.kind == "record":
            return True, "it claims one record, and nothing about the rest of the Trace"
        for record_id, position in () if removed else self._held.items():
            if record_id == self._target or record_id in self._cited:
                continue
            if position < self._last_bodiless:
                self.missing("no record that is shown is built on it", position, record_id)
            else:
                self.fault("inserted", "this record is not upstream of the one proved", position)
        if self._last_bodiless >= 0:
            return False, _ERASED_LINKS
        return True, "every link leads to a record in the proof"


class _Cited(Judge):
    """An enclosed proof. Its links may lead anywhere in the enclosing one, which checks them."""

    _has_bodiless = False

    def holds(self, leaf: Leaf, fields: Fields | None) -> bool:
        self._has_bodiless |= fields is None
        return leaf.kind != NOTICE

    def finish(self) -> tuple[bool, str]:
        return not self._has_bodiless, _ERASED_LINKS if self._has_bodiless else ""


class _Cycle(Judge):
    def __init__(self, scope: Scope, reader: ProofReader, size: int, is_signed: bool) -> None:
        super().__init__(scope, reader)
        self._later_leaves, self._size, self._is_signed = size, size, is_signed
        self._key = cycle_key(scope.cycle_salt or b"", scope.session_id or "")
        self._steps = 0
        self._next_tag = cycle_tag(self._key, 0)
        self._may_go_on = False
        self._state = CycleState()

    def holds(self, leaf: Leaf, fields: Fields | None) -> bool:
        if leaf.cycle_tag != self._next_tag:
            if fields and fields.get("session_id") == self.scope.session_id:
                self.fault("removed", f"step {self._steps} of the cycle is missing", leaf.position)
            return False
        self._steps += 1
        self._state.read(id_text(leaf.record_id), fields)
        self._later_leaves = self._size - leaf.position - 1
        self._next_tag = cycle_tag(self._key, self._steps)
        self._may_go_on = False
        return True

    def hidden(self, position: int) -> None:
        self._may_go_on = True

    def finish(self) -> tuple[bool, str]:
        if not self._steps or not self.scope.cycle_salt:
            self.fault("removed", "the first step of the cycle is not in the proof", -1)
        as_0_1_wrote_it = not self._is_signed and self._later_leaves > _MOST_LATER_LEAVES_OF_0_1
        if self._may_go_on and as_0_1_wrote_it:
            # Such a proof never claimed to be the whole cycle, so it passes as the part that it is.
            self.description = f"the first {count(self._steps, 'step')} of {self.description}"
            return False, "later leaves are not shown, and could be more steps of the cycle"
        if self._may_go_on:
            self.missing(
                f"leaves after the cycle's first {self._steps} steps are not shown, "
                "and could be more of them"
            )
        if shortfall := self._state.shortfall():
            return False, f"every step that the ledger has is here, but {shortfall}"
        return True, "the cycle closed, no step of it is missing, and no later leaf belongs to it"


class _Range(Judge):
    """A span of log time. A whole Trace is the span with no bounds.

    After a clock reset a time could be anywhere, so every leaf must be shown.
    """

    def __init__(self, scope: Scope, reader: ProofReader, clock_was_reset: bool) -> None:
        super().__init__(scope, reader)
        self._clock_was_reset = clock_was_reset
        bounded = scope.kind == "range"
        self._since = (scope.since if bounded else None) or 0
        self._until = scope.until if bounded and scope.until is not None else 2**64
        self._latest = -1
        self._holes: list[int] = []

    def holds(self, leaf: Leaf, fields: Fields | None) -> bool:
        latest, self._latest = self._latest, (logged_at := leaf.logged_at)
        if logged_at < latest:
            if self._clock_was_reset:
                self.resets.append(ClockReset(leaf.position, latest, logged_at))
            else:
                self.fault(
                    "reordered", "its log time is before the previous entry's", leaf.position
                )
        if logged_at >= self._since:
            return logged_at < self._until
        if not self._clock_was_reset:
            self._holes.clear()
        return False

    def hidden(self, position: int) -> None:
        if self._latest < self._until or self._clock_was_reset:
            self._holes.append(position)

    def finish(self) -> tuple[bool, str]:
        for position in self._holes:
            self.fault("removed", "a bare hash stands where entries should be", position)
        if self.scope.kind == "trace":
            return True, "every entry under the checkpoint is here"
        return True, "every entry logged in the range, up to the checkpoint, is here"


def judge_for(scope: Scope, reader: ProofReader, checkpoint: Checkpoint, is_signed: bool) -> Judge:
    if scope.kind in ("record", "upstream"):
        return _Record(scope, reader)
    if scope.kind == CITED:
        return _Cited(scope, reader)
    if scope.kind == "cycle":
        return _Cycle(scope, reader, checkpoint.size, is_signed)
    return _Range(scope, reader, checkpoint.clock_was_reset)


def describe(scope: Scope) -> str:
    if scope.kind == "range":
        since = "the start" if scope.since is None else time_text(scope.since)
        until = "the end" if scope.until is None else time_text(scope.until)
        return f"log time from {since} until {until}"
    return {
        "record": f"record {scope.record_id}",
        "upstream": f"record {scope.record_id} and everything upstream of it",
        "cycle": f"cycle {scope.session_id}",
        CITED: f"records that {scope.record_id} relies on",
        "trace": "the whole Trace",
    }[scope.kind]


def time_text(millis: int) -> str:
    from datetime import UTC, datetime, timedelta

    try:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=millis)
    except OverflowError:
        return f"{millis} ms"
    return moment.isoformat(timespec="milliseconds")
