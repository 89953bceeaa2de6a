"""Prompts typed while the agent was busy.

Older releases note only that a prompt was queued and then removed from the queue. Newer ones
also write it as a `queued_command`, before or after that. Either way it is one input.
"""

from msgspec import Struct

from tracekeep.runtimes.claude.lines import Line
from tracekeep.runtimes.markers import marker_of
from tracekeep.runtimes.timeline import Timeline

_LONGEST_QUEUE = 32


class Waiting(Struct):
    text: str
    record_id: int
    delivered: bool = False


class Queue(Struct):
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
        if text and timeline.running and not prompt.delivered and marker_of(text) is None:
            item = timeline.add(timeline.input_role(text), text, "claude.queue_operation", True)
            timeline.witness(item.item_id, prompt.record_id)
            self.removed[text] = item.item_id

    def deliver(self, timeline: Timeline, text: str) -> bool:
        """Note a `queued_command`. Return whether its prompt is an Item already."""
        if text in self.removed:
            item_id = self.removed.pop(text)
            timeline.amend(item_id, rule="claude.queued_command", heuristic=False)
            timeline.witness(item_id)
            return True
        for prompt in self.waiting:
            if prompt.text == text and not prompt.delivered:
                prompt.delivered = True
                break
        return False
