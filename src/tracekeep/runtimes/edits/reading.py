"""From a call to its edits. The index and later questions both use this, so no content is kept
twice."""

from typing import Any

from tracekeep.model.edits import Edit
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import stated_edits
from tracekeep.runtimes.edits.paths import resolved
from tracekeep.runtimes.edits.plans import Attempt, Plan


def edits_in(form: str, arguments: Any, script: str | None, folder: str | None) -> list[Edit]:
    """A call's edits, in order. Only their paths depend on the folder."""
    return [attempt.edit for attempt in plan_of(form, arguments, script, folder).attempts]


def plan_of(form: str, arguments: Any, script: str | None, folder: str | None) -> Plan:
    if form in (forms.SHELL, forms.JAVASCRIPT):
        return Plan()
    plan = Plan([Attempt(edit, form) for edit in stated_edits(form, arguments)])
    for attempt in plan.attempts:
        edit = attempt.edit
        edit.path = resolved(edit.path, folder)
        edit.new_path = edit.new_path and resolved(edit.new_path, folder)
    return plan
