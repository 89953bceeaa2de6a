"""What the text of a call's output says of its edits."""

import re

from msgspec.structs import replace

from tracekeep.model.edits import CHANGE, CREATE
from tracekeep.model.facts import EditFact
from tracekeep.runtimes.edits import forms, plans

_says_overwritten = re.compile(r"The file .* has been updated|Successfully overwrote").match
# Antigravity says "Created file" and a URL even where it overwrote one.
says_created = re.compile(r"File created|Successfully created|Created file(?! file:)").match
_says_retouched = re.compile(r"[Uu]ser modified (?:your proposed changes|the `)").search
# Codex reports these with no status.
_says_not_run = re.compile(
    r"(?:exec_command failed|failed to parse function arguments|unsupported call"
    r"|apply_patch verification failed|patch rejected)"
).match
_says_stopped = re.compile(r"(?:Wall time.*\n)?aborted\b").match
_PATCH_ERRORS = {
    plans.APPLY_PATCH: re.compile(
        r"apply_patch verification failed|^(?:Invalid patch|Failed to (?:find|read|apply|write))"
        r"|apply_patch: (?:command )?not found|command not found: apply_patch",
        re.M,
    ).search,
    plans.DIFF: re.compile(
        r"^error: (?:patch |corrupt patch|No valid patches|.*: (?:No such file|already exists))"
        r"|^Hunk #\d+ FAILED|hunks? (?:FAILED|failed|ignored)|^patch: \*\*\*|can't find file to",
        re.M,
    ).search,
}
_PATCHED = re.compile(r"^(?:[AMD]|patching file|Applied patch) '?(.+?)'?(?: cleanly\.)?$", re.M)
_is_error = re.compile(
    r"no such file or dir|permission denied|read-only file system|operation not permitted"
    r"|is a directory|not a directory|no space left|cannot overwrite|directory nonexistent"
    r"|^fatal: |^sed: |syntax error near|parse error near|unexpected EOF while",
    re.I | re.M,
).search
# The shell and its tools name themselves. A program that only fails to read the file does not.
_SPEAKER = re.compile(
    r"(?:\w+: )?(?:\S*/)?(?:(?:ba|z|da|k)?sh|\(eval\)|cd|mkdir|tee|rm|mv|cp|sed|fatal):"
).match
_breaks_all = re.compile(
    r"\b(?:cd|mkdir):|syntax error near|parse error near|unexpected EOF"
).search
_LONGEST_READ = 20_000


def judged(edits: list[EditFact], text: str, is_running: bool) -> list[EditFact]:
    """Copies of a call's edits, corrected by its output."""
    edits = [replace(edit) for edit in edits]
    if len(text) > _LONGEST_READ:
        text = f"{text[: _LONGEST_READ // 2]}\n{text[-_LONGEST_READ // 2 :]}"
    errors: list[str] | None = None
    for edit in edits:
        if _says_not_run(text):
            edit.if_passed = edit.if_failed = False
        elif is_running or _says_stopped(text):
            edit.if_passed = edit.if_failed = None
        elif edit.form in forms.SCRIPTS:
            if errors is None:
                errors = [each for each in text.split("\n") if _SPEAKER(each) and _is_error(each)]
            _judge_in_script(edit, text, errors, edits)
        else:
            edit.exact &= not _says_retouched(text[:500])
            if edit.kind == CREATE and _says_overwritten(text):
                overwrites(edit)
    return edits


def overwrites(edit: EditFact) -> None:
    edit.kind, edit.lines_removed = CHANGE, None


def _judge_in_script(edit: EditFact, text: str, errors: list[str], edits: list[EditFact]) -> None:
    if says_failed := _PATCH_ERRORS.get(edit.rule):
        is_listed = "Success. Updated" in text or edit.rule == plans.DIFF
        is_listed = is_listed and any(
            each.lower().endswith(edit.name) for each in _PATCHED.findall(text)
        )
        if says_failed(text):
            # Of several patches, or of the hunks that `patch` is given, some may have applied.
            is_partial = is_listed and (
                edit.rule == plans.APPLY_PATCH or "succeeded" in text or len(edits) > 1
            )
            edit.if_passed = edit.if_failed = None if is_partial else False
            return
        if is_listed:
            edit.if_passed = edit.if_failed = True
            return
    named = (
        re.compile(rf"(?<![\w.-]){re.escape(edit.old_name or edit.name)}(?![\w./-])", re.I)
        if errors
        else None
    )
    if named and any(map(named.search, errors)):
        edit.if_passed = edit.if_failed = False
    elif any(
        _breaks_all(each) or (edit.rule == plans.IN_PLACE and "sed:" in each) for each in errors
    ):
        edit.if_passed, edit.if_failed = None, False if edit.if_failed is False else None
