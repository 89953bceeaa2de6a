"""Codex's turns as Loops, and what rewinds do to them."""

from bisect import bisect_left
from contextlib import AbstractContextManager, nullcontext

from msgspec import Struct

from tracekeep.model.facts import Loop
from tracekeep.runtimes.codex.lines import Payload
from tracekeep.runtimes.timeline import Timeline, remember

_TURNS_REMEMBERED = 1000
_IN_THE_LATEST = nullcontext()


class Turns(Struct):
    # The number of the line being read, in the history that its file continues.
    ordinal: int = -1
    # Whether history was taken over from another file, and the agent has not acted since.
    taken_over: bool = False
    # Whether the runtime writes where turns start. Older releases leave that to be inferred.
    stated: bool = False
    model: str | None = None
    effort: str | None = None
    context_window: int | None = None
    # Whether the current turn has compacted or announced a review, and whether it has done more.
    is_chore: bool = False
    worked: bool = False
    # Earlier Loops by native id, for events that come late.
    past: dict[str, Loop] = {}
    # (ordinal, step) of each Loop that is still part of the history.
    path: list[tuple[int, int]] = []

    def open(self, timeline: Timeline, rule: str, turn_id: str | None) -> Loop:
        self._put_aside(timeline)
        loop = timeline.open_loop(rule, turn_id, heuristic=turn_id is None)
        loop.model, loop.effort, loop.context_window = self.model, self.effort, self.context_window
        self.stated |= turn_id is not None
        self.is_chore = self.worked = False
        self.path.append((self.ordinal, timeline.step))
        return loop

    def work(self, timeline: Timeline) -> None:
        """Note that the agent acts, and open a Loop if there is none."""
        if timeline.loop is None:
            self.open(timeline, "codex.unprompted_reply", None)
        self.worked, self.taken_over = True, False

    def _put_aside(self, timeline: Timeline) -> None:
        if timeline.loop is not None and timeline.loop.native_id:
            remember(self.past, timeline.loop.native_id, timeline.loop, _TURNS_REMEMBERED)

    def configure(self, timeline: Timeline, payload: Payload) -> None:
        self.model = payload.model or self.model
        self.effort = payload.effort if payload.model else self.effort
        self.context_window = payload.model_context_window or self.context_window
        loop = timeline.loop
        if loop is not None and timeline.running:
            loop.model, loop.effort = self.model, self.effort
            loop.context_window = self.context_window

    def set_window(self, timeline: Timeline, tokens: int | None) -> None:
        if tokens and tokens != self.context_window:
            self.configure(timeline, Payload(model_context_window=tokens))

    def end(self, timeline: Timeline, turn_id: str | None, outcome: str) -> None:
        late = turn_id in self.past
        with self.inside(timeline, turn_id):
            if not late and timeline.loop is not None and self.is_chore and not self.worked:
                timeline.dissolve_loop()  # A manual compaction only looks like a turn.
                del self.path[-1:]
            else:
                timeline.end_loop(outcome)

    def inside(self, timeline: Timeline, turn_id: str | None) -> AbstractContextManager[None]:
        """Add facts to the turn that an event names, even if later ones have started."""
        loop = self.past.get(turn_id or "")
        if loop is None:
            return _IN_THE_LATEST
        timeline.facts.loops[loop.loop_id] = loop
        return timeline.using(loop=loop, step=loop.step, answer=None)

    def renumber(self, step: int | None) -> None:
        """A migration gave this line's number to the start of the Loop at that step."""
        index = bisect_left(self.path, step or 0, key=lambda start: start[1])
        if index < len(self.path) and self.path[index][1] == step:
            self.path[index] = (self.ordinal, self.path[index][1])

    def rewind_to(self, timeline: Timeline, ordinal: int) -> None:
        self.drop(timeline, sum(start >= ordinal for start, _ in self.path))

    def drop(self, timeline: Timeline, turns: int) -> None:
        if turns and self.path:
            first_step = self.path[-turns:][0][1]
            del self.path[-turns:]
            self._put_aside(timeline)
            timeline.rewind(first_step - 1)
