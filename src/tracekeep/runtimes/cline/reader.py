"""Reads a Session of Cline."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import (
    BRANCH,
    COMPLETED,
    FAILED,
    INTERRUPTED,
    REMOTE,
    TITLE,
    Billing,
    Parent,
)
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.blocks import Block, add_reply, as_blocks
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.cline import COMPACTION, TASK_METADATA, tools
from tracekeep.runtimes.cline.lines import Document, Manifest, Message
from tracekeep.runtimes.cline.tasks import Task, models_in
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.reader import Reader, SideFiles, known_usage, side_object

_PROMPT = re.compile(r"<user_(input|command)\b[^>]*>(.*)</user_\1>", re.S).search
_OUTCOMES = {"failed": FAILED, "cancelled": INTERRUPTED}
_says_stopped = re.compile(r"\b(?:was|[Rr]un|[Cc]ommand) (?:aborted|interrupted|cancelled)").search


class ClineReader(Reader):
    line_type: ClassVar[Any] = Document | list[Any]
    folds = True

    # Of several copies, the one that was written last.
    document: Document | None = None
    document_id: int = 0
    task: tuple[Task, list[Any]] | None = None
    manifest: tuple[int, Manifest | None] = (0, None)
    compaction: tuple[int, Document | None] = (0, None)
    forked_at: int | None = None
    # A call's id -> how many commands or files it has.
    jobs: dict[str | None, int] = field(default_factory=dict)
    # The id of the call that hands in the final answer.
    submission: str | None = None
    # Whether the agent has yet to reply to a prompt, and whether its last call was stopped.
    is_unanswered: bool = False
    was_stopped: bool = False

    def read(self, line: Document | list[Any], side_files: SideFiles) -> str | None:
        key = self.timeline.key
        self.timeline.identify("cline.messages")
        self.document_id = self.timeline.record_id
        if isinstance(line, list):
            _, metadata = side_object(side_files, TASK_METADATA, dict[str, Any])
            self.task = Task(self.timeline, models_in(metadata)), line
            return None
        self.document = line
        self.manifest = side_object(side_files, f"{key}.json", Manifest)
        self.compaction = side_object(side_files, key + COMPACTION, Document)
        return None

    def finish(self) -> Iterator[Callable[[], None]]:
        if self.task is not None:
            self.timeline.record_id, (task, entries) = self.document_id, self.task
            for self.timeline.step, entry in enumerate(entries, 1):
                yield partial(task.add, entry)
            yield task.end
        if self.document is None:
            return
        timeline, (_, compacted) = self.timeline, self.compaction
        yield self._describe
        timeline.record_id = self.document_id
        yield partial(self._begin, self.document)
        for count, message in enumerate(self.document.messages, 1):
            timeline.step += 1
            yield partial(self._message, message)
            if compacted is not None and count == compacted.source_message_count:
                yield partial(self._compaction, compacted)
        if (manifest := self.manifest[1]) and (outcome := _OUTCOMES.get(manifest.status or "")):
            timeline.end_running_loop(outcome)

    def _describe(self) -> None:
        timeline, header = self.timeline, self.timeline.header
        timeline.record_id, manifest = self.manifest
        if manifest is None:
            return
        header.working_directory, notes = manifest.cwd, manifest.metadata
        timeline.own_line(epoch_ms(manifest.started_at))
        timeline.state(TITLE, member(notes, "title"))
        timeline.state(BRANCH, member(notes, "git", "branch"))
        timeline.state(REMOTE, member(notes, "git", "url"))
        if parent := string_at(member(notes, "fork"), "forkedFromSessionId"):
            header.forked_from = Parent(parent, timeline.record_id, "cline.fork")
            self.forked_at = epoch_ms(member(notes, "fork", "forkedAt"))

    def _begin(self, document: Document) -> None:
        timeline = self.timeline
        root, is_subagent, _ = timeline.key.partition("__")
        if is_subagent:
            parent = string_at(document.origin, "parentThreadId") or root
            timeline.header.delegated_from = Parent(parent, timeline.record_id, "cline.parent")
            timeline.add_family_key(parent)
            timeline.header.shares_folder = True
        # A Session that is restored from a checkpoint names no parent, and repeats its messages.
        for first in document.messages[:1]:
            timeline.set_time(first.ts)
            if first.id and first.ts:
                timeline.add_family_key(f"{first.id} {first.ts}")
        if document.system_prompt:
            timeline.add(roles.INSTRUCTIONS, document.system_prompt, "cline.system_prompt")

    def _compaction(self, compacted: Document) -> None:
        with self.timeline.using(record_id=self.compaction[0]):
            for message in compacted.messages:
                if message.metadata.summary:
                    self.timeline.set_time(message.metadata.generated_at)
                    self._summary(message.metadata.summary)

    def _summary(self, text: str) -> None:
        self.timeline.leave_ended_loop()
        self.timeline.add(roles.COMPACTION_SUMMARY, text, "cline.compaction")

    def _message(self, message: Message) -> None:
        timeline, blocks = self.timeline, as_blocks(message.content)
        timeline.set_time(message.ts)
        if message.id:
            timeline.add_history_entry(f"{message.id} {message.ts}")
        if timeline.at and timeline.at < (self.forked_at or 0):
            timeline.copied()
        if message.metadata.summary:
            self._summary(message.metadata.summary)
        elif message.metadata.display_role == "error":  # It is written in the agent's name.
            text = "\n".join(block.text for block in blocks if block.text)
            timeline.add(roles.NOTICE, text, "cline.error")
            timeline.end_running_loop(FAILED)
        elif message.role == "assistant":
            self._reply(message, blocks)
        else:
            for block in blocks:
                if block.type == "tool_result":
                    self._result(block)
            self._input(message, blocks)

    def _reply(self, message: Message, blocks: list[Block]) -> None:
        timeline, model = self.timeline, message.model_info
        loop = timeline.keep_running("cline.unprompted_reply")
        loop.model = model.id or loop.model
        self.is_unanswered = self.was_stopped = False
        if add_reply(timeline, blocks, "cline", self._call):
            timeline.end_loop(COMPLETED)
        if message.metrics is not None:
            usage = known_usage(message.metrics)
            timeline.count(None, model.id, usage, billing=Billing(model.provider or None))

    def _call(self, block: Block) -> None:
        self.jobs[block.id] = tools.add_call(self.timeline, block)
        if block.name == "submit_and_exit" and (answer := string_at(block.input, "summary")):
            self.timeline.say(answer, "cline.submission", True)
            self.submission = block.id

    def _result(self, block: Block) -> None:
        outputs = tools.add_results(self.timeline, block, self.jobs.pop(block.tool_use_id, 1))
        errors = [each.text or "" for each in outputs if each.failed and each.exit_code is None]
        self.was_stopped = any(_says_stopped(text[-200:]) for text in errors)
        if self.submission and block.tool_use_id == self.submission and not errors:
            self.timeline.end_loop(COMPLETED)

    def _input(self, message: Message, blocks: list[Block]) -> None:
        timeline, notes = self.timeline, message.metadata
        text = "\n".join([block.text for block in blocks if block.text])
        images = any(block.type == "image" for block in blocks)
        if not (text or images):
            return
        wrapped = _PROMPT(text) if text.rstrip().endswith(("input>", "command>")) else None
        joins_run = notes.user_run_span == 0
        if (joins_run and not wrapped) or notes.display_role == "system" or text[:8] == "[SYSTEM]":
            timeline.add(roles.NOTICE, text, "cline.reminder")
            return
        if self.was_stopped:
            timeline.end_running_loop(INTERRUPTED)
        if joins_run:
            timeline.keep_running("cline.user_message")
        elif self.is_unanswered or not timeline.running:
            timeline.open_loop("cline.user_message")
            self.is_unanswered, self.was_stopped = True, False
        if wrapped:
            if around := text[: wrapped.start()].strip():
                timeline.add(roles.CONTEXT, around, "cline.context")
            text = wrapped[2]
        timeline.launched_with(text)
        timeline.ask(text, "cline.user_message", images, timeline.header.delegated_from is not None)
        for block in blocks:
            if block.type == "file" and isinstance(block.content, str):
                timeline.add(roles.CONTEXT, block.content, "cline.file").variant = "file"
