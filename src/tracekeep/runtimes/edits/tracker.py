"""Follows each call that edits from its arguments to its result.

Whether an output failed or was refused is left to the index, which has its Item as amended.
"""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tracekeep.model.edits import CHANGE, CREATE, DELETE, MOVE, Edit
from tracekeep.model.facts import EDIT, EditFact, Facts, Item
from tracekeep.model.places import last_name
from tracekeep.runtimes.edits.paths import resolved
from tracekeep.runtimes.edits.reading import plan_of
from tracekeep.runtimes.shell import Fragment

# How many Items after its call a result may come. Bounds a reader's memory.
_REACH = 10_000
_says_overwritten = re.compile(r"The file .* has been updated|Successfully overwrote").match


class _Call(Struct, gc=False):
    edits: list[EditFact]
    output_id: int | None = None


class Tracker(Struct):
    # By item id, in order.
    calls: dict[int, _Call] = {}

    def begin(
        self,
        facts: Facts,
        call: Item,
        form: str,
        arguments: Any,
        fragments: list[Fragment] | None,
        folders: tuple[str | None, str | None],
    ) -> None:
        """`folders` are the Session's and the call's own, which may be relative to it."""
        folder = resolved(folders[1], folders[0]) if folders[1] else folders[0]
        plan, edits = plan_of(form, arguments, call.text, folder), []
        if not plan.attempts:
            return
        call.variant = EDIT
        for position, attempt in enumerate(plan.attempts):
            edit = attempt.edit
            facts.edited.append((call.item_id, position, edit))
            edits.append(
                EditFact(
                    call.item_id,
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
            )
        facts.edits[call.item_id] = edits
        self.calls[call.item_id] = _Call(edits)

    def settle(self, facts: Facts, next_item_id: int) -> None:
        """Add what the outputs among these facts say of their calls."""
        if not self.calls:
            return
        answered = {call.output_id: call_id for call_id, call in self.calls.items()}
        for change in facts.amendments:
            if change.table == "items":
                call_id = change.values.get("call_item_id")
                if call_id is None and "text" in change.values:
                    call_id = answered.get(change.row_id)
                if call_id is not None:
                    self._answer(facts, call_id, change.row_id, change.values.get("text"))
        for item in facts.items:
            if item.call_item_id is not None and item.call_item_id in self.calls:
                self._answer(facts, item.call_item_id, item.item_id, item.text)
        for call_id in [each for each in self.calls if each < next_item_id - _REACH]:
            del self.calls[call_id]

    def _answer(self, facts: Facts, call_id: int, output_id: int, text: str | None) -> None:
        call = self.calls.get(call_id)
        if call is None or output_id < (call.output_id or 0) or output_id > call_id + _REACH:
            return
        call.output_id = output_id
        # The text of an output that came before its call is gone if reading stopped between them.
        text = text if text and output_id > call_id else ""
        facts.edits[call_id] = [_answered(edit, output_id, text) for edit in call.edits]


def _answered(edit: EditFact, output_id: int, text: str) -> EditFact:
    edit = replace(edit, output_id=output_id)
    if edit.kind == CREATE and _says_overwritten(text):
        edit.kind, edit.lines_removed = CHANGE, None
    return edit


def _line_counts(edit: Edit) -> tuple[int | None, int | None]:
    """None where the call does not tell."""
    if edit.text is None and edit.old_text is None and not edit.hunks and not edit.replacements:
        if edit.kind == MOVE and edit.exact:
            return 0, 0
        return 0 if edit.kind == DELETE else None, None
    added, removed = edit.changed_lines()
    return len(added), len(removed)
