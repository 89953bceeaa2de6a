"""From a call to its edits. The index and questions share this, so no content is kept twice."""

from typing import Any

from tracekeep.model.edits import Edit
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import stated_edits
from tracekeep.runtimes.edits.paths import place
from tracekeep.runtimes.edits.plans import Attempt, Plan
from tracekeep.runtimes.edits.scripts import script_plan
from tracekeep.runtimes.registry import runtimes


def edits_in(form: str, arguments: Any, script: str | None, folder: str | None) -> list[Edit]:
    """A call's edits, in order. Only their paths depend on the folder."""
    return [place(each.edit, folder) for each in plan_of(form, arguments, script).attempts]


def plan_of(form: str, arguments: Any, script: str | None) -> Plan:
    """Its paths are from the folder that the call began in."""
    if owner := forms.owner_of(form):
        runtime = runtimes().get(owner)
        edits = runtime.stated_edits(form, arguments) if runtime else []
        return Plan([Attempt(edit, form) for edit in edits])
    if form not in forms.SCRIPTS:
        return Plan([Attempt(edit, form) for edit in stated_edits(form, arguments)])
    # As the index keeps it, so that it reads the same later.
    script = (script or "").replace("\0", "\ufffd")
    if form == forms.JAVASCRIPT:
        from tracekeep.runtimes.edits.javascript import javascript_plan

        return javascript_plan(script)
    if form == forms.POWERSHELL:
        from tracekeep.runtimes.edits.powershell import powershell_plan

        return powershell_plan(script)
    return script_plan(script)
