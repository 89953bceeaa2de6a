"""Reads one Session of Aider's history, in which only the start has a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Billing, CommitFact, Item, Usage
from tracekeep.runtimes import shell
from tracekeep.runtimes.aider.edits import block_edit, blocks_by_file, edit_of
from tracekeep.runtimes.aider.passages import HEADER, NOTICE, PROMPT, Passage, passages
from tracekeep.runtimes.reader import Reader, SideFiles

_NUMBER = r"\d{1,9}(?:\.\d)?k?"
_TOKENS = re.compile(
    rf"Tokens: (?P<sent>{_NUMBER}) sent,(?: (?P<write>{_NUMBER}) cache write,)?"
    rf"(?: (?P<hit>{_NUMBER}) cache hit,)? (?P<received>{_NUMBER}) received"
).match
_OLDER_TOKENS = re.compile(r"(\d{1,9}) prompt tokens, (\d{1,9}) completion tokens").match
_MODEL = re.compile(r"(Models?|Main model|Editor model): ([^\s,]+)").match
_COMMIT = re.compile(r"Commit ([0-9a-f]{7,40}) (.*)").match
_is_question = re.compile(r"[^?\n]*\? \(Y\)es/\(N\)o[^:\n]*: ?\w*\Z").match
_THINKING = re.compile(r"\s*<(thinking-content-\w+|think)>(.*?)(?:</\1>|\Z)", re.S).match
_is_failure = re.compile(r"litellm\.\w+:|Unexpected error|Model \S+ has hit a token limit").match
_APPLIED = "Applied edit to "
_MALFORMED = "The LLM did not conform to the edit format"


class AiderReader(Reader):
    line_type = bytes
    folds = True

    lines: list[str] = field(default_factory=list)
    record_ids: list[int] = field(default_factory=list)
    model: str | None = None
    editor_model: str | None = None
    # Whether the architect has handed its plan to the editor.
    is_editing: bool = False
    # The latest reply, and what Aider has done with it.
    reply: str = ""
    reply_ids: list[int] = field(default_factory=list)
    new_files: set[str] = field(default_factory=set)
    has_edited: bool = False
    may_run: bool = False
    # Notices that are not added yet, with their Records.
    notices: list[tuple[str, int]] = field(default_factory=list)

    def read(self, line: bytes, side_files: SideFiles) -> str | None:
        self.lines.append(line.decode(errors="replace").removesuffix("\r"))
        self.record_ids.append(self.timeline.record_id)
        return None

    def finish(self) -> Iterator[Callable[[], None]]:
        timeline = self.timeline
        if self.lines:
            self.lines[0] = self.lines[0].removeprefix("\ufeff")
        if timeline.project_folders:
            timeline.header.working_directory = timeline.project_folders[0]
        steps = {record_id: step for step, record_id in enumerate(self.record_ids, 1)}
        for passage in passages(self.lines, self.record_ids):
            timeline.record_id, timeline.at = passage.record_ids[0], None
            timeline.step = steps[timeline.record_id]
            read = {HEADER: self._header, PROMPT: self._prompt, NOTICE: self._notices}
            yield partial(read.get(passage.kind, self._reply), passage)

    def _cite(self, item: Item, record_ids: list[int]) -> None:
        """An Item of many lines has a Record for each."""
        item.witnesses = (
            "".join(f",{each}" for each in record_ids if each != item.record_id) or None
        )

    def _header(self, passage: Passage) -> None:
        """The time is local."""
        timeline = self.timeline
        timeline.identify("aider.header")
        with suppress(ValueError, OverflowError, OSError):
            timeline.set_time(datetime.fromisoformat(passage.text).timestamp() * 1000)
            timeline.header.own_time = timeline.at

    def _prompt(self, passage: Passage) -> None:
        timeline, text = self.timeline, passage.text
        if text in ("", "<blank>") or _is_question(text):  # A notice repeats the answer.
            return
        self.has_edited = self.may_run = False
        if self.reply and text.split() == self.reply.split():
            self.is_editing = True
            item = timeline.add(roles.CONTEXT, text, "aider.architect", True)
        elif text.startswith(("/", "!")):  # If it asks the model, its text is logged once more.
            timeline.leave_loop()
            item = timeline.add(roles.CONTEXT, text, "aider.command")
        else:
            self.is_editing = False
            loop = timeline.open_loop("aider.prompt")
            loop.started_at = timeline.header.own_time if timeline.loop_count == 1 else None
            item = timeline.ask(text, "aider.prompt")
        self._cite(item, passage.record_ids)

    def _reply(self, passage: Passage) -> None:
        timeline, text = self.timeline, passage.text
        # After `^C`, Aider logs as much of the reply as had come.
        was_stopped = timeline.loop is not None and timeline.loop.outcome == INTERRUPTED
        if not was_stopped:
            timeline.keep_running("aider.reply")
        if thinking := _THINKING(text):
            timeline.reason(thinking[2].strip(), "full", "aider.thinking")
            self._cite(timeline.facts.items[-1], passage.record_ids)
            text = text[thinking.end() :].strip()
        self.reply, self.reply_ids = text, passage.record_ids
        self.new_files, self.has_edited, self.may_run = set(), False, False
        if text:
            item = timeline.say(text, "aider.reply", False if was_stopped else None)
            self._cite(item, passage.record_ids)
        if not was_stopped:
            timeline.end_loop(COMPLETED)

    def _notices(self, passage: Passage) -> None:
        at = 0
        for text in passage.lines:
            record_ids = passage.record_ids[at : at + text.count("\n") + 1]
            at, self.timeline.record_id = at + len(record_ids), record_ids[0]
            if not self._act_on(text):
                self.notices += zip(text.split("\n"), record_ids, strict=False)
        self._add_notices()

    def _add_notices(self) -> None:
        timeline, held, self.notices = self.timeline, self.notices, []
        if text := "\n".join(line for line, _ in held).strip():
            with timeline.using(record_id=held[0][1]):
                item = timeline.add(roles.NOTICE, text, "aider.notice")
                self._cite(item, [record_id for _, record_id in held])
                if _MALFORMED in text:
                    self._partly_applied(text)

    def _act_on(self, text: str) -> bool:
        """Add what a notice says was done. Return whether that is all there is to it."""
        timeline = self.timeline
        if tokens := _TOKENS(text):
            sent, write, hit, received = map(_count, tokens.groups("0"))
            # Each figure is rounded by itself, so the parts may exceed the whole.
            self._count(Usage(max(sent, hit + write), received, hit or None, write or None))
        elif tokens := _OLDER_TOKENS(text):
            self._count(Usage(int(tokens[1]), int(tokens[2])))
        elif text.startswith(_APPLIED):
            path = text[len(_APPLIED) :]
            form, arguments = edit_of(path, self.reply, path in self.new_files)
            self._call("edit", arguments, text, form=form).failed = False
            self.has_edited = True
        elif self.has_edited and (commit := _COMMIT(text)):
            output = self._call("commit", {"message": commit[2]}, text)
            output.failed, call_id = False, output.item_id - 1
            made = CommitFact(call_id, 0, commit[1], None, commit[2], "commit", output.item_id)
            timeline.facts.commits[call_id] = [made]
        elif self.may_run and text.startswith("Running "):
            self._shell(text.removeprefix("Running "))
        else:
            self._note(text)
            return False
        return True

    def _note(self, text: str) -> None:
        timeline = self.timeline
        subject = self.notices[-1][0] if self.notices else ""
        if model := _MODEL(text):
            is_editors = model[1] == "Editor model"
            self.editor_model = model[2] if is_editors else None
            self.model = self.model if is_editors else model[2]
        elif text.startswith("Run shell command"):
            self.may_run = text.endswith((" y", " a"))
        elif text.startswith("^C"):
            timeline.end_running_loop(INTERRUPTED)
        elif _is_failure(text):
            timeline.end_running_loop(FAILED)
        elif text.startswith("Creating empty file "):
            self.new_files.add(text.removeprefix("Creating empty file "))
        elif text.startswith(("Create new file?", "Allow creation of new file")):
            self.new_files.add(subject)

    def _shell(self, command: str) -> None:
        """Aider logs neither what a command printed nor how it ended."""
        self._add_notices()
        arguments, code = {"command": command}, shell.parse(command)
        with self.timeline.using(answer=None):
            self.timeline.call(None, "shell", arguments, "aider.running", fragments=code)

    def _call(self, name: str, arguments: Any, said: str, form: str | None = None) -> Item:
        """Add what Aider did with a reply, which stays the answer. Return the output."""
        timeline, rule = self.timeline, f"aider.{name}"
        self._add_notices()
        with timeline.using(answer=None):
            call = timeline.call(None, name, arguments, rule, form=form)
        self._cite(call, self.reply_ids if form else [])
        output = timeline.output(None, said, rule)
        output.call_item_id = call.item_id
        return output

    def _partly_applied(self, notice: str) -> None:
        """Aider quotes the blocks that failed, and has applied the others if it says so."""
        quoted = (block for blocks in blocks_by_file(notice).values() for block in blocks)
        failed = [block.old.split() for block in quoted]
        for path, blocks in blocks_by_file(self.reply).items() if failed else ():
            for has_failed in (False, True):
                chosen = [each for each in blocks if (each.old.split() in failed) == has_failed]
                if path and chosen and (has_failed or "applied successfully" in notice):
                    form, arguments = block_edit(path, chosen, path in self.new_files)
                    said = _MALFORMED if has_failed else ""
                    self._call("edit", arguments, said, form).failed = has_failed

    def _count(self, usage: Usage) -> None:
        named = (self.is_editing and self.editor_model) or self.model or ""
        provider, _, model = named.partition("/") if "/" in named else (None, "", named)
        # Calls have no times, and so count for the day on which their Session began.
        with self.timeline.using(at=self.timeline.header.own_time):
            self.timeline.count(None, model, usage, billing=Billing(provider))


def _count(written: str) -> int:
    return round(float(written.removesuffix("k")) * (1000 if written.endswith("k") else 1))
