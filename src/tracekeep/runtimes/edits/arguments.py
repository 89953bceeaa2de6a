"""The edits that a tool's arguments state. Runtimes spell the same few arguments differently."""

import re
from collections.abc import Callable
from typing import Any

from tracekeep.model.edits import CHANGE, CREATE, DELETE, MOVE, Edit, Hunk, Replacement, lines_of
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.patches import hunks_of, patched

_NOTEBOOK_PATH = ("notebook_path", "target_notebook")
_PATH = ("file_path", "path", "filePath", "TargetFile", "AbsolutePath", *_NOTEBOOK_PATH)
_TEXT = ("content", "contents", "file_text", "CodeContent", "text")
_OLD = ("old_string", "oldString", "oldText", "old_str", "old_text", "TargetContent")
_NEW = ("new_string", "newString", "newText", "new_str", "new_text", "ReplacementContent")
_EVERYWHERE = ("replace_all", "replaceAll", "allow_multiple", "AllowMultiple")
_PATCH = ("input", "patch", "patchText", "diff")
_CHANGES = {"add": CREATE, "delete": DELETE}
# How Antigravity's abridged transcript ends a long argument.
_is_cut = re.compile(r"\n<truncated \d+ bytes>$").search
_is_true = re.compile("true", re.I).fullmatch


def _string(arguments: Any, names: tuple[str, ...]) -> str | None:
    if isinstance(arguments, dict):
        for name in names:
            if isinstance(value := arguments.get(name), str):
                return value
    return None


def path_in(arguments: Any) -> str | None:
    return _string(arguments, _PATH)


def _is_set(arguments: dict[str, Any], names: tuple[str, ...]) -> bool:
    """Models also send a flag as a string."""
    return any(_is_true(str(arguments[name])) for name in names if name in arguments)


def _write(path: str, arguments: dict[str, Any]) -> Edit | None:
    text = "" if _is_set(arguments, ("EmptyFile",)) else _string(arguments, _TEXT)
    appends = "append" in (arguments.get("mode"), arguments.get("command"))
    kind = CHANGE if appends else CREATE
    return Edit(path, kind, text=text, appends=appends, exact=text is not None)


def _replace(path: str, arguments: dict[str, Any]) -> Edit | None:
    if _is_set(arguments, ("dryRun",)):
        return None
    listed = arguments.get("edits") or arguments.get("ReplacementChunks")
    pairs = [*listed, arguments] if isinstance(listed, list) else [arguments]
    edit = Edit(path)
    for pair in pairs:
        old, new = _string(pair, _OLD), _string(pair, _NEW)
        if old is not None:
            count = pair.get("expected_replacements")
            everywhere = _is_set(pair, _EVERYWHERE) or (isinstance(count, int) and count > 1)
            edit.replacements.append(Replacement(old, new or "", everywhere))
    if not edit.replacements:
        edit.exact = False
    elif not edit.replacements[0].old:  # To replace nothing is to create the file.
        text = edit.replacements[0].new
        for each in edit.replacements[1:]:
            text = text.replace(each.old, each.new, -1 if each.everywhere else 1)
        return Edit(path, CREATE, text=text)
    return edit


def _editor(path: str, arguments: dict[str, Any]) -> Edit | None:
    command, line = arguments.get("command"), arguments.get("insert_line")
    if command in ("create", "write"):
        return _write(path, arguments)
    if command in ("str_replace", "edit"):
        return _replace(path, arguments)
    text = _string(arguments, ("insert_text", *_NEW, *_TEXT))
    if command == "insert" and text is not None and isinstance(line, int):
        return Edit(path, hunks=[Hunk([f"+{each}" for each in lines_of(text)], start=line)])
    if command == "append":
        return Edit(path, text=text, appends=True, exact=text is not None)
    return Edit(path, exact=False) if command in ("insert", "undo_edit") else None


def _notebook(path: str, arguments: dict[str, Any]) -> Edit | None:
    """The file is JSON, so a cell's source is not its text."""
    source = _string(arguments, ("new_source", *_NEW))
    if source is None or arguments.get("edit_mode") == "delete":
        return Edit(path, exact=False)
    return Edit(
        path, replacements=[Replacement(_string(arguments, _OLD) or "", source)], exact=False
    )


_OF_ONE_FILE: dict[str, Callable[[str, dict[str, Any]], Edit | None]] = {
    forms.WRITE: _write,
    forms.REPLACE: _replace,
    forms.EDITOR: _editor,
    forms.NOTEBOOK: _notebook,
    forms.REMOVE: lambda path, _: Edit(path, DELETE),
}


def stated_edits(form: str, arguments: Any) -> list[Edit]:
    if form == forms.PATCH:
        return _patch(arguments)
    if form == forms.RENAME:
        old, new = _string(arguments, ("source", *_PATH)), _string(arguments, ("destination",))
        return [Edit(old, MOVE, new)] if old and new else []
    path = path_in(arguments)
    edit = _OF_ONE_FILE[form](path, arguments) if path else None
    if edit is None:
        return []
    texts = [
        edit.text or "",
        *(text for each in edit.replacements for text in (each.old, each.new)),
    ]
    if any(text.endswith(" bytes>") and _is_cut(text[-40:]) for text in texts):
        return [Edit(edit.path, edit.kind, exact=False)]
    return [edit]


def _patch(arguments: Any) -> list[Edit]:
    if isinstance(arguments, list):  # What `codex exec` prints has no content.
        named = [(_string(each, _PATH), _string(each, ("kind",))) for each in arguments]
        return [
            Edit(path, _CHANGES.get(kind or "", CHANGE), exact=kind == "delete")
            for path, kind in named
            if path
        ]
    if (
        patch := arguments if isinstance(arguments, str) else _string(arguments, _PATCH)
    ) is not None:
        return patched(patch)
    if not isinstance(arguments, dict):
        return []
    if isinstance(words := arguments.get("command"), list):
        return patched(str(words[-1])) if words else []
    return [_change(path, each) for path, each in arguments.items() if path and type(each) is dict]


def _change(path: str, change: dict[str, Any]) -> Edit:
    """One file of a Codex event. Older releases put it under its type's name."""
    kind = _string(change, ("type",)) or next(iter(change), "")
    inner = change.get(kind, change)
    content, diff = _string(inner, ("content",)), _string(inner, ("unified_diff",))
    if kind == "add":
        return Edit(path, CREATE, text=content, exact=content is not None)
    if kind == "delete":
        return Edit(path, DELETE, old_text=content)
    moved = _string(inner, ("move_path",)) or None
    kind = MOVE if moved else CHANGE
    return Edit(path, kind, moved, hunks=hunks_of(diff or ""), exact=diff is not None)
