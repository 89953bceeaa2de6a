"""Follows each call that edits or commits from its arguments to its result.

Whether an output failed or was refused is left to the index, which has its Item as amended.
"""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tracekeep.model.edits import CREATE, DELETE, FOLDER_REMOVAL, MOVE, Edit
from tracekeep.model.facts import EDIT, REFUSED, CommitFact, EditFact, Facts, Item
from tracekeep.model.places import last_name
from tracekeep.model.text import wordset
from tracekeep.runtimes.calls import json_list
from tracekeep.runtimes.edits import forms, plans, results
from tracekeep.runtimes.edits.arguments import path_in
from tracekeep.runtimes.edits.git import Commit, commits_shown
from tracekeep.runtimes.edits.paths import place, resolved
from tracekeep.runtimes.edits.plans import Attempt, Plan
from tracekeep.runtimes.edits.reading import plan_of
from tracekeep.runtimes.registry import reading_tools

# How many Items after its call a result may come, and how many files are known to exist. These
# bound a reader's memory.
_REACH = 2000
_MOST_FILES = 2000
# The arguments by which a later call asks for more output of a command that still runs.
_PROCESS_ARGUMENTS = wordset("session_id cell_id bash_id shell_id task_id shellId CommandId")
_says_running = re.compile(
    r"(?:running (?:in background )?with (?:session |cell )?ID|Background command ID):? ([\w-]+)"
).search
_MAY_OVERWRITE = (forms.WRITE, plans.HEREDOC, plans.ECHO, plans.FILE_COMMAND)


class _Call(Struct, gc=False, omit_defaults=True):
    # As its arguments state them, and as its latest output leaves them.
    stated: list[EditFact]
    edits: list[EditFact]
    # Without its attempts. None if it makes no commit.
    plan: Plan | None
    output_id: int = 0
    # By output.
    commits: dict[int, list[Commit]] = {}
    # The positions of a script's edits that the runtime has reported as calls of their own.
    reported: list[int] = []


class Tracker(Struct):
    # All three are by the item id of a call, in order.
    calls: dict[int, _Call] = {}
    # The process that it left running, or that it asks about.
    processes: dict[int, str] = {}
    reads: dict[int, str] = {}
    # The files that were read or written, so that writing one again is no creation.
    files: dict[str, None] = {}
    # The latest call of a script that calls other tools.
    script_id: int = 0

    def begin(
        self, facts: Facts, call: Item, form: str | None, arguments: Any, folder: str | None
    ) -> None:
        call_id = call.item_id
        form = form or forms.of_any_runtime(call.tool_name)
        if form is None:
            self._note_other(call, arguments, folder)
            return
        if form == forms.JAVASCRIPT:
            self.script_id = call_id
        plan = plan_of(form, arguments, call.text)
        if not (plan.attempts or plan.commits):
            return
        if of_files := [each.edit for each in plan.attempts if each.rule != FOLDER_REMOVAL]:
            call.variant = EDIT
            if call.files is None:
                named = [path for edit in of_files for path in (edit.path, edit.new_path)]
                call.files = json_list(list(dict.fromkeys(filter(None, named))))
        for attempt in plan.attempts:
            place(attempt.edit, folder)
        edits = [_fact(call_id, at, form, each) for at, each in enumerate(plan.attempts)]
        if edits:
            facts.edits[call_id] = edits
        self.calls[call_id] = _Call(
            edits, edits, replace(plan, attempts=[]) if plan.commits else None
        )

    def _note_other(self, call: Item, arguments: Any, folder: str | None) -> None:
        if call.tool_name in reading_tools():
            if path := path_in(arguments):
                self.reads[call.item_id] = resolved(path, folder)
        elif isinstance(arguments, dict):
            for name in sorted(_PROCESS_ARGUMENTS.intersection(arguments)):
                self.processes[call.item_id] = str(arguments[name])[:100]

    def runs_on(self, call_id: int | None, process: str) -> None:
        """The call's output came before its command had ended."""
        if call_id in self.calls:
            self.processes[call_id] = process

    def reported(self, facts: Facts, call_id: int) -> int | None:
        """The runtime says that the script made this call, which thus replaces what the script
        was read to do. Return the script's id if it has no edit left."""
        script, inner = self.calls.get(self.script_id), self.calls.get(call_id)
        if script is None or inner is None or call_id > self.script_id + _REACH:
            return None
        for edit in inner.stated:
            same = [each.position for each in script.stated if each.name == edit.name]
            script.reported += [each for each in same if each not in script.reported][:1]
        if inner.plan is not None:
            script.plan, script.commits = None, {}
            facts.commits[self.script_id] = []
        _emit(facts, self.script_id, script)
        return self.script_id if len(script.reported) == len(script.stated) else None

    def settle(self, facts: Facts, next_item_id: int) -> None:
        """Add what the outputs among these facts say of their calls."""
        answered = {call.output_id: call_id for call_id, call in self.calls.items()}
        for change in facts.amendments:
            if change.table == "items":
                call_id = change.values.get("call_item_id")
                if call_id is None and "text" in change.values:
                    call_id = answered.get(change.row_id)
                if call_id in self.calls:
                    self._answer(facts, call_id, change.row_id, change.values.get("text"))
        for item in facts.items:
            if item.call_item_id is not None and item.item_id <= item.call_item_id + _REACH:
                self._read_output(facts, item, item.call_item_id)
        for memory in (self.calls, self.processes, self.reads):
            for call_id in [each for each in memory if each < next_item_id - _REACH]:
                del memory[call_id]

    def _read_output(self, facts: Facts, output: Item, call_id: int) -> None:
        passed = not output.failed and output.variant != REFUSED and output.item_id > call_id
        if call := self.calls.get(call_id):
            if not call.output_id and output.item_id > call_id:
                self._note_files(call, output.text or "", passed)
            self._answer(facts, call_id, output.item_id, output.text)
        elif (path := self.reads.pop(call_id, None)) and passed:
            self._note_file(path)
        elif process := self.processes.get(call_id):
            began = [at for at, each in self.processes.items() if each == process]
            began = [
                at for at in began if at in self.calls and output.item_id - _REACH <= at < call_id
            ]
            if began:
                self._answer(
                    facts, max(began), output.item_id, output.text, output.exit_code is None
                )

    def _note_files(self, call: _Call, text: str, passed: bool) -> None:
        call.stated = [replace(edit) for edit in call.stated]
        for edit in call.stated:
            was_there = edit.file in self.files and not results.says_created(text)
            may_overwrite = edit.rule in _MAY_OVERWRITE or forms.owner_of(edit.rule)
            if was_there and edit.kind == CREATE and may_overwrite:
                results.overwrites(edit)
            if passed and edit.if_passed:
                self.files.pop(edit.file, None)
                if edit.kind != DELETE:
                    self._note_file(edit.new_file or edit.file)

    def _note_file(self, path: str) -> None:
        self.files[path] = None
        if len(self.files) > _MOST_FILES:
            del self.files[next(iter(self.files))]

    def _answer(
        self, facts: Facts, call_id: int, output_id: int, text: str | None, is_running: bool = False
    ) -> None:
        call = self.calls[call_id]
        if output_id < call.output_id:
            return
        # The text of an output that came before its call is gone if reading stopped between them.
        text = text if text and output_id > call_id else ""
        is_script = call.plan is not None or call.stated[0].form in forms.SCRIPTS
        if is_script and (running := _says_running(text[:2000])):
            self.processes[call_id], is_running = running[1], True
        call.output_id = output_id
        call.edits = results.judged(call.stated, text, is_running)
        for edit in call.edits:
            edit.output_id = output_id
        if call.plan is not None:
            shown = commits_shown(call.plan, _unwrapped(text))
            call.commits[output_id] = [each for each in shown if each.hash or not is_running]
        _emit(facts, call_id, call)


def _emit(facts: Facts, call_id: int, call: _Call) -> None:
    if call.stated:
        facts.edits[call_id] = [each for each in call.edits if each.position not in call.reported]
    if call.plan is not None:
        made: dict[str | int, CommitFact] = {}
        for output_id, commits in call.commits.items():
            for each in commits:
                fact = CommitFact(call_id, len(made), *each, output_id)
                if each.hash or len(call.commits) == 1:
                    made.setdefault(each.hash[:7] or len(made), fact)
        facts.commits[call_id] = list(made.values())


def _unwrapped(text: str) -> str:
    """A script often prints a command's result as JSON."""
    if '"output":' not in text:
        return text
    return re.sub(r'"output": ?"|\\n', "\n", text).replace('\\"', '"')


def _fact(call_id: int, position: int, form: str, attempt: Attempt) -> EditFact:
    edit = attempt.edit
    return EditFact(
        call_id,
        position,
        edit.path,
        edit.new_path,
        last_name(edit.new_path or edit.path),
        edit.new_path and last_name(edit.path),
        edit.kind,
        *_line_counts(edit),
        edit.exact,
        form,
        attempt.rule,
        attempt.if_passed,
        attempt.if_failed,
    )


def _line_counts(edit: Edit) -> tuple[int | None, int | None]:
    """None where the call does not tell."""
    if edit.text is None and edit.old_text is None and not edit.hunks and not edit.replacements:
        if edit.kind == MOVE and edit.exact:
            return 0, 0
        return 0 if edit.kind == DELETE else None, None
    return edit.line_counts()
