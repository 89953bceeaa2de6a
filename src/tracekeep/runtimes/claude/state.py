"""What the reader remembers, and from that the Loop and the branch that a line belongs to."""

from msgspec import Struct, field

from tracekeep.runtimes.claude.lines import Line
from tracekeep.runtimes.claude.outputs import Outputs
from tracekeep.runtimes.claude.session_facts import SessionFacts
from tracekeep.runtimes.claude.speakers import is_from_agent, is_from_program
from tracekeep.runtimes.markers import marker_of
from tracekeep.runtimes.reader import Reader
from tracekeep.runtimes.timeline import Timeline, remember

_LONGEST_QUEUE = 32
_STRAYS_REMEMBERED = 1000


class Waiting(Struct):
    text: str
    record_id: int
    delivered: bool = False


class Queue(Struct):
    """Prompts typed while the agent was busy. Each is one input, whether it was written as a
    removal from the queue, as a `queued_command` or as both."""

    waiting: list[Waiting] = []
    # Text -> the steering Item that was added when it left the queue.
    removed: dict[str, int] = {}

    def operate(self, timeline: Timeline, line: Line) -> None:
        text = line.content if isinstance(line.content, str) else ""
        if line.operation == "enqueue":
            self.waiting = [*self.waiting[-_LONGEST_QUEUE:], Waiting(text, timeline.record_id)]
        elif line.operation == "popAll":
            self.waiting.clear()
        elif self.waiting:
            prompt = next((each for each in self.waiting if each.text == text), self.waiting[0])
            self.waiting.remove(prompt)
            if line.operation == "remove" and line.reason is None:
                self._absorb(timeline, prompt)

    def _absorb(self, timeline: Timeline, prompt: Waiting) -> None:
        text = prompt.text
        injected = marker_of(text) or is_from_agent(text) or is_from_program(text)
        if text and timeline.running and not prompt.delivered and not injected:
            item = timeline.add(timeline.input_role(text), text, "claude.queue_operation", True)
            timeline.add_record_to(item.item_id, prompt.record_id)
            self.removed[text] = item.item_id

    def deliver(self, timeline: Timeline, text: str) -> bool:
        """Note a `queued_command`. Return whether its prompt is an Item already."""
        if text in self.removed:
            item_id = self.removed.pop(text)
            timeline.amend(item_id, rule="claude.queued_command", heuristic=False)
            timeline.add_record_to(item_id)
            return True
        for prompt in self.waiting:
            if prompt.text == text and not prompt.delivered:
                prompt.delivered = True
                break
        return False


class Command(Struct):
    """A slash command that may or may not set the agent to work."""

    text: str
    record_id: int
    at: int | None
    prompt_id: str | None
    # Whether it printed its own output, and gave the agent no prompt after that.
    answered: bool = False


class State(Reader):
    session_facts: SessionFacts = field(default_factory=SessionFacts)
    command: Command | None = None
    outputs: Outputs = field(default_factory=Outputs)
    queue: Queue = field(default_factory=Queue)
    # The response that the last assistant line was part of, and whether it was a copy.
    response: str | None = None
    copied_response: bool = False
    # How many characters that response has shown so far.
    shown: int = 0
    # Where the latest Loop began, and whether a hook has just refused its end.
    turn: tuple[int, int] | None = None
    loop_step: int = 0
    sent_back: bool = False
    # Lines that branch off before the current Loop: uuid -> (step branched from, first step).
    strays: dict[str, tuple[int, int]] = field(default_factory=dict)
    # After a compaction, old lines may be appended again: uuid -> the step of the repeat.
    compacted: bool = False
    repeats: dict[str, int] = field(default_factory=dict)

    def open_loop(self, line: Line, rule: str, heuristic: bool = False) -> None:
        self.loop_step = self.timeline.open_loop(rule, heuristic=heuristic).step
        self.strays.clear()
        self.queue.removed.clear()
        self.copied_response, self.command = False, None
        if line.uuid:
            self.timeline.add_family_key(line.uuid)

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

    def open_unprompted(self, line: Line) -> None:
        """The agent sets to work without a prompt, unless the latest command was one."""
        timeline, command = self.timeline, self.command
        if command is None or command.answered:
            self.open_loop(line, "claude.unprompted_reply")
            return
        with timeline.using(record_id=command.record_id, at=command.at):
            self.open_loop(line, "claude.slash_command")
            timeline.ask(command.text, "claude.slash_command").heuristic = True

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

    def note_repeat(self, uuid: str) -> None:
        if self.compacted:
            remember(self.repeats, uuid, self.timeline.step)

    def _step_of(self, uuid: str) -> int | None:
        return self.repeats.get(uuid) or self.timeline.step_of(uuid)

    def note_branch(self, line: Line, uuid: str) -> None:
        parent = line.parent_uuid
        if parent is None:
            if self.loop_step and line.subtype != "compact_boundary" and not line.is_sidechain:
                self.strays[uuid] = (0, self.timeline.step)
        elif parent in self.strays:
            remember(self.strays, uuid, self.strays[parent], _STRAYS_REMEMBERED)
        elif (step := self._step_of(parent)) is not None and step < self.loop_step:
            remember(self.strays, uuid, (step, self.timeline.step), _STRAYS_REMEMBERED)

    def resume_branch(self, line: Line) -> None:
        """The agent goes on with a branch that a prompt had seemed to abandon."""
        timeline = self.timeline
        step = self._step_of(line.parent_uuid or "") or self.loop_step
        if step < self.loop_step and any(a <= step <= b for a, b in timeline.abandoned()):
            timeline.rewind(step)
