"""Inputs, prose and summaries. Most are written twice: as a response item, and as an event."""

import zlib

from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.facts import Item
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.commands import Commands
from tracekeep.runtimes.codex.inputs import AGENT, PERSON, RUNTIME, unwrap
from tracekeep.runtimes.codex.lineage import Lineage
from tracekeep.runtimes.codex.lines import Line, Payload
from tracekeep.runtimes.codex.subagents import Subagents
from tracekeep.runtimes.codex.turns import Turns
from tracekeep.runtimes.content import text_and_images, unquoted
from tracekeep.runtimes.markers import marker_of, tagged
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

    def wait(self, speaker: str, by_event: bool, item: Item, text: str) -> None:
        del self.waiting[: 1 - _MOST_WAITING]
        place = item.item_id, item.step, item.record_id, item.loop_id
        self.waiting.append(Copy(speaker, by_event, text, *place))

    def has_item(self, speaker: str, text: str) -> bool:
        return any((w.speaker, w.by_event, w.text) == (speaker, False, text) for w in self.waiting)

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


def _skills_named(parts: list[object]) -> str:
    skills = (string_at(part, "name") for part in parts if string_at(part, "type") == "skill")
    return " ".join(f"${name}" for name in skills if name)


class MessageReader(Reader):
    """The part of the reader that takes messages, with all that they depend on."""

    turns: Turns = field(default_factory=Turns)
    lineage: Lineage = field(default_factory=Lineage)
    subagents: Subagents = field(default_factory=Subagents)
    unpaired: Unpaired = field(default_factory=Unpaired)
    commands: Commands = field(default_factory=Commands)
    summary_item: int | None = None

    def work(self) -> None:
        """The agent acts, perhaps on a slash command."""
        self.ask_command()
        self.turns.work(self.timeline)

    def ask_command(self) -> None:
        if self.commands.waits is not None:
            (text, record_id, at), self.commands.waits = self.commands.waits, None
            with self.timeline.using(record_id=record_id, at=at):
                self._input(text, images=False, rule="codex.command")

    def relayed(self, output: object) -> bool:
        """Take another thread's message, which apps deliver as the output of no call."""
        text = text_and_images(output)[0]
        if is_relayed := unwrap(text).speaker == AGENT:
            self._input(text, images=False)
        return is_relayed

    def message_item(self, line: Line, payload: Payload) -> None:
        if payload.role != "assistant":
            self._to_model(payload, has_events=line.payload is not None)
            return
        text = text_and_images(payload.content)[0]
        if line.metadata is not None and line.metadata.compaction_output:
            item = self.timeline.add(roles.COMPACTION_SUMMARY, text, "codex.compaction")
            self.summary_item, self.turns.is_chore = item.item_id, True
        elif text.startswith('{"author":"/') and isinstance(sent := unquoted(text), dict):
            # Some releases write a message between agents as the recipient's own prose.
            names = {name: string_at(sent, name) for name in ("author", "recipient")}
            letter = Payload(content=sent.get("content"), **names)  # type: ignore[arg-type]
            self.turns.worked = True
            self.subagents.message(self.timeline, letter)
        elif text:
            self.timeline.add_history_entry(f"{zlib.crc32(text.encode())} {len(text)}")
            self._prose(text, payload.phase, by_event=False)

    def agent_event(self, event: Payload) -> None:
        self._prose(text_and_images(event.message or event.content)[0], event.phase, by_event=True)

    def user_event(self, event: Payload) -> None:
        if isinstance(event.content, list):
            parts = [part for part in event.content if string_at(part, "type") in _TYPED_PARTS]
            text, images = text_and_images(parts)
            text = text or _skills_named(event.content)
        else:
            text = text_and_images(event.message)[0]
            images = bool(event.images or event.local_images)
        if event.kind not in (None, "plain") or not (text or images):
            return
        if self.commands.reviewing and not self.unpaired.has_item("user", text):
            if self.commands.waits:  # The prompt is Codex's own, and is shown twice.
                self.ask_command()
                self.timeline.add(roles.CONTEXT, text, "codex.review").variant = "internal"
        elif (marker_of(text) or ("", None))[0] != roles.SUBAGENT_REPORT:
            self.commands.waits, self.commands.reviewing = None, False
            self._input(text, images)

    def compaction(self, payload: Payload) -> None:
        self.turns.is_chore = True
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
            if (marker := marker_of(text)) and unwrap(text).context is None:
                self._shell_command(text)
                item = add_injected(timeline, marker, text)
                if item.role == roles.SUBAGENT_REPORT:
                    item.other_session = self.subagents.notified_by(text)
            elif text:
                plain.append(text)
        text = "\n".join(plain)
        if not text and not images:
            return
        if unwrap(text).speaker == RUNTIME:
            self._prompt_of_runtime(text, by_event=False)
        elif payload.role != "user":
            timeline.add(roles.INSTRUCTIONS, text, "codex.developer_message").variant = "project"
        elif copy := self.unpaired.take("user", False, text):
            self._merge(copy, text, unwrap(text).text)
        else:
            # Only an event of the interface proves that a person wrote it.
            item = timeline.add(roles.UNKNOWN, text, "codex.user_message")
            item.has_images = images
            if self.lineage.guardian:
                item.role, item.variant = roles.CONTEXT, "internal"
            self.unpaired.wait("user", False, item, text)
            if not has_events:
                self._input(text, images, heuristic=True)

    def _shell_command(self, text: str) -> None:
        """A command that a person ran with `!` has a turn of its own, if none was running."""
        timeline = self.timeline
        is_alone = timeline.running and timeline.loop is not None and not timeline.loop.begun
        command = text.startswith("<user_shell_command>") and tagged(text, "command")
        if is_alone and command:
            timeline.ask(f"!{command}", "codex.command")

    def _prompt_of_runtime(self, text: str, by_event: bool) -> None:
        """A prompt from a hook or a schedule, which no person typed."""
        if copy := self.unpaired.take(RUNTIME, by_event, text):
            self.timeline.add_record_to(copy.item_id)
        else:
            item = add_injected(self.timeline, (roles.NOTICE, None), text)
            self.unpaired.wait(RUNTIME, by_event, item, text)

    def _merge(self, event: Copy, written: str, text: str) -> None:
        """The response item came second: it supplies the text and time."""
        self.timeline.add_record_to(event.item_id)
        self.timeline.amend(event.item_id, occurred_at=self.timeline.at)
        if written != event.text:
            self.timeline.amend(event.item_id, text=text)

    def _prose(self, text: str, phase: str | None, by_event: bool) -> None:
        if not text or text.isspace():
            return
        copy = self.unpaired.take("agent", by_event, text)
        if copy is None:
            self.work()
            final = None if phase is None else phase == "final_answer"
            item = self.timeline.say(text, "codex.agent_message", final)
            if final:
                self.timeline.answer = None  # The runtime said so: nothing later retracts it.
            self.unpaired.wait("agent", by_event, item, text)
        elif by_event:
            self.timeline.add_record_to(copy.item_id)
        else:
            self._merge(copy, text, text)

    def _input(
        self, written: str, images: bool, heuristic: bool = False, rule: str = "codex.user_message"
    ) -> None:
        timeline = self.timeline
        text, speaker, context = unwrap(written)
        if speaker == RUNTIME:
            if marker_of(written) is None:  # Otherwise its other copy is read by its marker.
                self._prompt_of_runtime(written, by_event=True)
            return
        copy = self.unpaired.take("user", True, written)
        answered = not timeline.running or timeline.answer is not None
        if timeline.loop is None or (answered and not self.turns.stated):
            self._open_for(copy)
        self.turns.worked = True
        delegated = speaker != PERSON or (self.lineage.is_subagent and not self.lineage.replaying)
        if copy is None:
            item = timeline.ask(text, rule, images, delegated)
            self.unpaired.wait("user", True, item, written)
        else:
            role = timeline.input_role(text, delegated)
            timeline.add_record_to(copy.item_id)
            timeline.amend(copy.item_id, role=role, heuristic=heuristic, variant=None)
            if text != written:
                timeline.amend(copy.item_id, text=text)
            if (loop := timeline.loop) and loop.loop_id != copy.loop_id:  # It came before the Loop.
                timeline.amend(copy.item_id, loop_id=loop.loop_id, loop_position=loop.items)
                loop.items += 1
        if context:
            add_injected(timeline, (roles.CONTEXT, None), context)

    def _open_for(self, copy: Copy | None) -> None:
        """With no turn events, an input starts a Loop, at its first copy."""
        first = copy or self.timeline
        with self.timeline.using(step=first.step, record_id=first.record_id):
            self.turns.open(self.timeline, "codex.user_message", None)
        self.unpaired.waiting.clear()
