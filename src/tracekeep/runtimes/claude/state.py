"""What the reader remembers, and from that the Loop and the branch that a line belongs to."""

from msgspec import field

from tracekeep.runtimes.claude.lines import Line
from tracekeep.runtimes.claude.outputs import Outputs
from tracekeep.runtimes.claude.queue import Queue
from tracekeep.runtimes.reader import Reader
from tracekeep.runtimes.timeline import remember

_STRAYS_REMEMBERED = 1000


class State(Reader):
    outputs: Outputs = field(default_factory=Outputs)
    queue: Queue = field(default_factory=Queue)
    # The response that the last assistant line was part of, and whether it was a copy.
    response: str | None = None
    copied_response: bool = False
    # Where the latest Loop began, and whether a hook has just refused its end.
    turn: tuple[int, int] | None = None
    loop_step: int = 0
    sent_back: bool = False
    # Lines that branch off before the current Loop: uuid -> (step branched from, first step).
    strays: dict[str, tuple[int, int]] = field(default_factory=dict)
    skill_calls: dict[str, bool] = field(default_factory=dict)

    def open_loop(self, line: Line, rule: str, heuristic: bool = False) -> None:
        self.loop_step = self.timeline.open_loop(rule, heuristic=heuristic).step
        self.strays.clear()
        self.queue.removed.clear()
        self.copied_response = False
        if line.uuid:
            self.timeline.related(line.uuid)

    def start_or_join(self, line: Line, rule: str) -> None:
        """Place an input: in the running Loop, or at the start of a new one."""
        timeline, position = self.timeline, line.turn_position
        turn = (position.prompt_index, position.turn_index) if position else None
        if stray := self.strays.get(line.uuid or ""):
            timeline.rewind(*stray)
        # Many releases write no stop reason: a Loop then ends at prose that no call followed.
        answered = timeline.running and timeline.answer is not None
        new_turn = turn is not None and turn != self.turn
        if not timeline.running or answered or new_turn:
            self.open_loop(line, rule, heuristic=answered and not new_turn)
        self.turn = turn or self.turn

    def stop(self, line: Line, outcome: str | None) -> None:
        if self.timeline.running and not self.is_inline_subagent(line):
            self.timeline.end_loop(outcome)

    def send_back(self) -> None:
        self.timeline.reopen_loop()
        self.sent_back = True

    def follow_response(self) -> None:
        """Note this line as copied from a parent if the latest response was."""
        if self.copied_response:
            self.timeline.copied()

    def is_inline_subagent(self, line: Line) -> bool:
        """The first releases wrote a subagent into its parent's file, under no id of its own."""
        return bool(line.is_sidechain) and self.timeline.header.delegated_from is None

    def note_branch(self, line: Line, uuid: str) -> None:
        parent = line.parent_uuid
        if parent is None:
            if self.loop_step and line.subtype != "compact_boundary" and not line.is_sidechain:
                self.strays[uuid] = (0, self.timeline.step)
        elif parent in self.strays:
            remember(self.strays, uuid, self.strays[parent], _STRAYS_REMEMBERED)
        elif (step := self.timeline.step_of(parent)) is not None and step < self.loop_step:
            remember(self.strays, uuid, (step, self.timeline.step), _STRAYS_REMEMBERED)

    def resume_branch(self, line: Line) -> None:
        """The agent goes on with a branch that a prompt had seemed to abandon."""
        timeline = self.timeline
        step = timeline.step_of(line.parent_uuid or "") or self.loop_step
        if step < self.loop_step and any(a <= step <= b for a, b in timeline.abandoned()):
            timeline.rewind(step)
