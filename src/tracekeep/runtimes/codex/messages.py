"""Inputs, prose and summaries. Most are written twice: as a response item, and as an event."""

import zlib

from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.facts import Item
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lineage import Lineage
from tracekeep.runtimes.codex.lines import Line, Payload
from tracekeep.runtimes.codex.subagents import Subagents
from tracekeep.runtimes.codex.turns import Turns
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.markers import marker_of
from tracekeep.runtimes.reader import Reader, add_injected

_MOST_WAITING = 16
_SHORTEST_PART = 8
# Mentions of skills and apps are parts too, but not part of the message.
_TYPED_PARTS = ("text", "image", "local_image")


class Copy(Struct):
    """One of a message's two copies: what the model saw, or what the interface showed."""

    speaker: str
    by_event: bool
    text: str
    item_id: int
    step: int
    record_id: int
    loop_id: int | None


class Unpaired(Struct):
    waiting: list[Copy] = []

    def wait(self, speaker: str, by_event: bool, item: Item) -> None:
        del self.waiting[: 1 - _MOST_WAITING]
        place = item.item_id, item.step, item.record_id, item.loop_id
        self.waiting.append(Copy(speaker, by_event, item.text or "", *place))

    def take(self, speaker: str, by_event: bool, text: str) -> Copy | None:
        """The other copy of this message, if it came first. An equal one is preferred."""
        others = [w for w in self.waiting if w.by_event != by_event and w.speaker == speaker]
        for alike in (str.__eq__, _overlap):
            for other in others:
                if alike(other.text, text):
                    self.waiting.remove(other)
                    return other
        return None


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one.strip(), other.strip()), key=len)
    return shorter == longer or (len(shorter.encode()) >= _SHORTEST_PART and shorter in longer)


class MessageReader(Reader):
    """The part of the reader that takes messages, with all that they depend on."""

    turns: Turns = field(default_factory=Turns)
    lineage: Lineage = field(default_factory=Lineage)
    subagents: Subagents = field(default_factory=Subagents)
    unpaired: Unpaired = field(default_factory=Unpaired)
    summary_item: int | None = None

    def message_item(self, line: Line, payload: Payload) -> None:
        if payload.role != "assistant":
            self._to_model(payload, has_events=line.payload is not None)
            return
        text = text_and_images(payload.content)[0]
        if line.metadata is not None and line.metadata.compaction_output:
            item = self.timeline.add(roles.COMPACTION_SUMMARY, text, "codex.compaction")
            self.summary_item, self.turns.compacted = item.item_id, True
        elif text:
            self.timeline.add_history_entry(f"{zlib.crc32(text.encode())} {len(text)}")
            self._prose(text, payload.phase, by_event=False)

    def agent_event(self, event: Payload) -> None:
        self._prose(text_and_images(event.message or event.content)[0], event.phase, by_event=True)

    def user_event(self, event: Payload) -> None:
        if isinstance(event.content, list):
            parts = [part for part in event.content if string_at(part, "type") in _TYPED_PARTS]
            text, images = text_and_images(parts)
        else:
            text = text_and_images(event.message)[0]
            images = bool(event.images or event.local_images)
        if event.kind in (None, "plain") and (text or images):
            self._input(text, images)

    def compaction(self, payload: Payload) -> None:
        self.turns.compacted = True
        if self.summary_item is not None:
            self.timeline.add_record_to(self.summary_item)
        elif text := text_and_images(payload.summary or payload.message)[0]:
            self.timeline.add(roles.COMPACTION_SUMMARY, text, "codex.compaction")
        self.summary_item = None

    def _to_model(self, payload: Payload, has_events: bool) -> None:
        """A message to the model: the runtime's injections, and perhaps a person's words."""
        timeline, content = self.timeline, payload.content
        plain, images = [], False
        for part in content if isinstance(content, list) else [content]:
            text, image = text_and_images([part or ""])
            images |= image
            if marker := marker_of(text):
                item = add_injected(timeline, marker, text)
                if item.role == roles.SUBAGENT_REPORT:
                    item.other_session = self.subagents.notified_by(text)
            elif text:
                plain.append(text)
        text = "\n".join(plain)
        if not text and not images:
            return
        if payload.role != "user":
            timeline.add(roles.INSTRUCTIONS, text, "codex.developer_message").variant = "project"
        elif copy := self.unpaired.take("user", False, text):
            self._merge(copy, text)
        else:
            # Only an event of the interface proves that a person wrote it.
            item = timeline.add(roles.UNKNOWN, text, "codex.user_message")
            item.has_images = images
            if self.lineage.guardian:
                item.role, item.variant = roles.CONTEXT, "internal"
            self.unpaired.wait("user", False, item)
            if not has_events:
                self._input(text, images, heuristic=True)

    def _merge(self, event: Copy, text: str) -> None:
        """The response item came second: it supplies the text and time."""
        self.timeline.add_record_to(event.item_id)
        self.timeline.amend(event.item_id, occurred_at=self.timeline.at)
        if text != event.text:
            self.timeline.amend(event.item_id, text=text)

    def _prose(self, text: str, phase: str | None, by_event: bool) -> None:
        if not text or text.isspace():
            return
        copy = self.unpaired.take("agent", by_event, text)
        if copy is None:
            self.turns.work(self.timeline)
            final = None if phase is None else phase == "final_answer"
            item = self.timeline.say(text, "codex.agent_message", final)
            if final:
                self.timeline.answer = None  # The runtime said so: nothing later retracts it.
            self.unpaired.wait("agent", by_event, item)
        elif by_event:
            self.timeline.add_record_to(copy.item_id)
        else:
            self._merge(copy, text)

    def _input(self, text: str, images: bool, heuristic: bool = False) -> None:
        timeline = self.timeline
        copy = self.unpaired.take("user", True, text)
        answered = not timeline.running or timeline.answer is not None
        if timeline.loop is None or (answered and not self.turns.stated):
            self._open_for(copy)
        self.turns.worked = True
        delegated = timeline.header.delegated_from is not None and not self.lineage.replaying
        if copy is None:
            item = timeline.ask(text, "codex.user_message", images, delegated)
            self.unpaired.wait("user", True, item)
        else:
            role = timeline.input_role(text, delegated)
            timeline.add_record_to(copy.item_id)
            timeline.amend(copy.item_id, role=role, heuristic=heuristic, variant=None)
            if (loop := timeline.loop) and loop.loop_id != copy.loop_id:  # It came before the Loop.
                timeline.amend(copy.item_id, loop_id=loop.loop_id, loop_position=loop.items)
                loop.items += 1

    def _open_for(self, copy: Copy | None) -> None:
        """With no turn events, an input starts a Loop, at its first copy."""
        first = copy or self.timeline
        with self.timeline.using(step=first.step, record_id=first.record_id):
            self.turns.open(self.timeline, "codex.user_message", None)
        self.unpaired.waiting.clear()
