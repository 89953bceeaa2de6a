"""The patches and commands that a script in JavaScript hands to the runtime's tools."""

import json
import re
from contextlib import suppress

import msgspec

from tracekeep.runtimes.edits.patches import BEGIN_PATCH, codex_patch
from tracekeep.runtimes.edits.paths import place
from tracekeep.runtimes.edits.plans import APPLY_PATCH, Attempt, Plan
from tracekeep.runtimes.edits.scripts import may_matter, script_plan

# One that is not closed ends with its line, or the search would begin again at each quote in it.
_STRING = r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|`(?:[^`\\]++|\\.)*+`?"""
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|(?:["']?\b(?P<key>cmd|command|workdir)["']?\s*:\s*)?"""
    rf"(?P<raw>String\.raw)?(?P<string>{_STRING})|(?P<close>\}})",
    re.S,
)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\x([0-9a-fA-F]{2})|\\(.)", re.S)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\n": ""}
_is_interpolated = re.compile(r"(?<!\\)\$\{").search
_has_branches = re.compile(r"\b(?:if|try|catch|allSettled|for|while)\b").search
_END_PATCH = "*** End Patch"


def javascript_plan(script: str) -> Plan:
    """Only literal strings are read. The script's status says nothing of its commands' own."""
    plan = Plan(prints_other_text=True)
    if "tools." not in script or not may_matter(script):
        return plan
    members: dict[str, tuple[str, bool]] = {}
    # The lines of a patch that is put together from several strings.
    pieces: list[str] = []
    for token in _TOKEN.finditer(script):
        if token["close"] and members:
            _add_command(plan, members)
            members = {}
        if not token["string"]:
            continue
        text, is_known = _value(token["string"], bool(token["raw"]))
        if key := token["key"]:
            members[key] = text, is_known
        elif (pieces or text.lstrip().startswith(BEGIN_PATCH)) and "apply_patch" in script:
            pieces.append(text.removesuffix("\n"))
            if _END_PATCH in text:
                for edit in codex_patch("\n".join(pieces)):
                    edit.exact &= is_known and len(pieces) == 1
                    plan.attempts.append(Attempt(place(edit, None), APPLY_PATCH))
                pieces = []
    if plan.attempts:
        code = _TOKEN.sub("", script)
        is_one_call = code.count("tools.") == 1
        for attempt in plan.attempts:
            attempt.edit.is_followed |= not is_one_call
            # A patch that fails throws, and so ends the script.
            attempt.if_passed = None if _has_branches(code) else attempt.if_passed
            attempt.if_failed = False if attempt.if_failed is False and is_one_call else None
    return plan


def _add_command(plan: Plan, members: dict[str, tuple[str, bool]]) -> None:
    command, is_known = members.get("cmd") or members.get("command") or ("", True)
    inner = script_plan(command)
    for attempt in inner.attempts:
        place(attempt.edit, members.get("workdir", ("",))[0])
        attempt.edit.exact &= is_known
        attempt.if_passed, attempt.if_failed = attempt.is_sure or None, None
    plan.attempts += inner.attempts
    for each in inner.commits:  # Other commands' output may come first.
        each.is_shown_only_if_made = each.is_vital = False
    plan.commits += inner.commits
    plan.reads_first |= inner.reads_first


def _value(literal: str, is_raw: bool) -> tuple[str, bool]:
    """Its text, and whether nothing is put into that as the script runs."""
    text = literal[1:-1]
    is_known = literal[0] != "`" or not _is_interpolated(text)
    if literal[0] == '"':  # Most are JSON too, which is read far faster.
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(literal, type=str), True
    return text if is_raw else _ESCAPE.sub(_unescaped, text), is_known


def _unescaped(escape: re.Match[str]) -> str:
    if escape[2]:
        return _ESCAPES.get(escape[2], escape[2])
    if escape[1]:
        return chr(int(escape[1], 16))
    return str(json.loads(f'"{escape[0]}"')).encode(errors="replace").decode()
