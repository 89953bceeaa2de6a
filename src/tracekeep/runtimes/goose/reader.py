"""Reads a Goose Session from its rows, or from the file of an older release."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, pairwise

from msgspec import field
from xxhash import xxh3_64_hexdigest

from tracekeep.model import roles
from tracekeep.model.facts import (
    COMPLETED,
    FAILED,
    INTERRUPTED,
    NAME,
    PERMISSION_MODE,
    TITLE,
    Billing,
    Parent,
)
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.goose.latest import Latest, Message, time_of
from tracekeep.runtimes.goose.lines import Block, Line, Row
from tracekeep.runtimes.goose.tools import add_call, add_output
from tracekeep.runtimes.reader import Reader, SideFiles, usage_beyond

_REQUESTS = ("toolRequest", "frontendToolRequest")
_ERRORS = ("error", "contextLengthExceeded")
# Goose writes a provider's failure as if the model had said it.
_FAILURES = ("Ran into this error: ", "Ran into this error trying to compact: ")
_is_command = re.compile(r"/[a-z-]+(?:\s|\Z)").match


class GooseReader(Reader):
    line_type = Line
    folds = True

    latest: Latest = field(default_factory=Latest)
    session: Row = field(default_factory=Row)
    # The model calls that are not counted yet, in order, and their ids by their tokens.
    waiting: dict[str, tuple[int, Row]] = field(default_factory=dict)
    by_tokens: dict[object, deque[str]] = field(default_factory=lambda: defaultdict(deque))
    last_request: str | None = None
    # Whether only a compaction's own messages have come since its summary.
    is_compacting: bool = False

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        return self.latest.add(line, self.timeline.record_id)

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline, described = self.timeline, self.latest.session or self.latest.header
        timeline.step, self.waiting = 0, dict(self.latest.calls)
        for key, (_, call) in self.waiting.items():
            self.by_tokens[call.input_tokens, call.output_tokens].append(key)
        if described:
            yield partial(self._describe, *described)
        every = self.latest.messages()
        for one, following in pairwise(every):
            # Goose follows a summary with a reply of its own making, and shows neither.
            is_hidden = not (one.metadata.user_visible or following.metadata.user_visible)
            one.is_summary = is_hidden and (one.role, following.role) == ("user", "assistant")
        for is_deleted, messages in groupby(every, lambda each: each.is_deleted):
            with timeline.taking_back(is_deleted):
                yield from (partial(self._message, each) for each in messages)
                if is_deleted:
                    yield partial(self._count_until, timeline.at)
        yield partial(self._count_until, None)
        if described:
            yield partial(self._count_the_rest, described[0])

    def _describe(self, record_id: int, row: Row) -> None:
        timeline, header = self.timeline, self.timeline.header
        self.session, timeline.record_id = row, record_id
        timeline.identify("goose.session")
        timeline.set_time(row.created_at)
        timeline.own_line(timeline.at)
        header.working_directory, header.copied_no_more = row.working_dir or None, True
        timeline.state(NAME if row.user_set_name else TITLE, row.name or row.description)
        timeline.state(PERMISSION_MODE, row.goose_mode)
        if row.parent_key:
            parent = Parent(row.parent_key, record_id, "goose.parent_session_id")
            if row.session_type == "sub_agent":
                header.delegated_from = parent
            else:
                header.forked_from = parent

    def _message(self, message: Message) -> None:
        timeline = self.timeline
        texts = [each.text for each in message.blocks if each.type == "text" and each.text]
        images = any(each.type == "image" for each in message.blocks)
        is_input = message.role == "user" and bool(texts or images)
        if is_input:
            self._count_until(message.at and message.at - 1)
        timeline.step += 1
        timeline.record_id = message.record_id
        timeline.set_time(message.at)
        self._note_history(message)
        if message.role != "user":
            self._reply(message)
            return
        for block in message.blocks:
            if block.type == "toolResponse":
                self.is_compacting = False
                if add_output(timeline, block):
                    timeline.end_running_loop(INTERRUPTED)
        if is_input:
            self._input(message, "\n".join(texts), images)

    def _note_history(self, message: Message) -> None:
        """A fork names no parent. It has that one's messages, which are older than itself."""
        timeline, began = self.timeline, epoch_ms(self.session.created_at)
        key = f"{message.at} {xxh3_64_hexdigest(message.content())}"
        timeline.add_history_entry(key)
        if timeline.step == 1:
            timeline.add_family_key(key)
        # A Session from an older file has that file's time, which may be later than its messages.
        if "@" in timeline.key and began and message.at and message.at < began - 1000:
            timeline.copied()

    def _input(self, message: Message, text: str, images: bool) -> None:
        timeline, seen = self.timeline, message.metadata
        is_repeat = self.is_compacting and text == self.last_request
        self.is_compacting = False
        if is_repeat:  # A compaction puts the request after its summary once more.
            return
        if message.is_summary:
            timeline.add(roles.COMPACTION_SUMMARY, text, "goose.summary", True)
            self.is_compacting = True
        elif seen.agent_visible and not seen.user_visible:
            timeline.add(roles.CONTEXT, text, "goose.agent_only")
        elif not seen.agent_visible and _is_command(text):
            timeline.leave_loop()
            timeline.add(roles.CONTEXT, text, "goose.command", True)
        else:
            self.last_request = text
            timeline.open_loop("goose.user")
            timeline.ask(text, "goose.user", images, self.session.session_type == "sub_agent")

    def _reply(self, message: Message) -> None:
        timeline = self.timeline
        # With no Loop, a reply that the model never sees is Goose's answer to a command.
        is_own = timeline.loop is None and not message.metadata.agent_visible
        if is_own or not message.metadata.user_visible:
            text = "\n".join(each.text for each in message.blocks if each.text)
            timeline.add(roles.NOTICE, text, "goose.agent_only")
            return
        has_calls = any(each.type in _REQUESTS for each in message.blocks)
        # A streamed text is saved in the pieces that it came in.
        for kind, group in groupby(message.blocks, lambda each: each.type):
            self._blocks(kind, list(group), has_calls)
        if tokens := message.metadata.usage:
            same = self.by_tokens.get((tokens.input_tokens, tokens.output_tokens))
            while same and same[0] not in self.waiting:
                same.popleft()
            if same and timeline.step > timeline.header.copied_through:
                self._count(same.popleft())

    def _blocks(self, kind: str, blocks: list[Block], has_calls: bool) -> None:
        timeline, rule = self.timeline, f"goose.{kind[:40]}"
        text = "".join(b.text or b.thinking or b.msg or b.message or "" for b in blocks)
        if kind in _ERRORS or (kind == "text" and text.startswith(_FAILURES)):
            timeline.add(roles.NOTICE, text, rule, kind == "text")
            timeline.end_running_loop(FAILED)
        elif kind in _REQUESTS:
            timeline.keep_running("goose.assistant")
            for block in blocks:
                add_call(timeline, block)
        elif kind in ("thinking", "reasoning", "redactedThinking"):
            timeline.keep_running("goose.assistant")
            timeline.reason(text, "full", rule)
        elif kind != "text":
            if text:
                timeline.add(roles.NOTICE, text, rule)
        elif text.strip():
            timeline.keep_running("goose.assistant")
            timeline.say(text, rule, False if has_calls else None)
            if not has_calls:
                timeline.end_loop(COMPLETED)

    def _count_until(self, at: int | None) -> None:
        """Count the calls that no message accounts for, up to this time or else all."""
        while self.waiting:
            key, (_, call) = next(iter(self.waiting.items()))
            if at is not None and (time_of(call.created_timestamp) or 0) > at:
                return
            self._count(key)

    def _count(self, key: str) -> None:
        record_id, call = self.waiting.pop(key)
        is_total = call.cost_source == "carried_forward"
        charged = call.cost if call.cost_source == "provider_reported" else None
        billing = Billing(self.session.provider_name, charged_usd=charged, is_total=is_total)
        timeline, in_loop = self.timeline, not (is_total or call.is_compaction)
        # The ledger is never copied to a fork, so its calls are the Session's own.
        step = timeline.step if timeline.step > timeline.header.copied_through else 0
        with timeline.using(record_id=record_id, at=time_of(call.created_timestamp), step=step):
            timeline.count(None, call.model or self._model(), call.usage(), in_loop, billing)

    def _count_the_rest(self, record_id: int) -> None:
        """Releases without a ledger keep only the Session's total."""
        timeline, rest = self.timeline, self.session.total()
        for _, call in self.latest.calls.values():
            rest = usage_beyond(rest, call.usage())
        billing = Billing(self.session.provider_name, is_total=True)
        with timeline.using(record_id=record_id, at=timeline.header.last_time, step=0):
            timeline.count(None, self._model(), rest, timeline.loop_count == 1, billing)

    def _model(self) -> str | None:
        return string_at(unquoted(self.session.model_config_json), "model_name")
