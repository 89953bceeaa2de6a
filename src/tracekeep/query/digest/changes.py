"""The files that calls changed, and the commits that they made.

Each function takes conditions on the calls, as rows `i` of `main._items`.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.json import decode

from tracekeep.model import roles
from tracekeep.model.text import first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.results import results_of

_COMMITS = re.compile(
    r"""(?:(?:-[Cc]|--git-dir|--work-tree)\ (?:"[^"]*"|'[^']*'|\S)+\ |--\S+\ )*
    (commit|cherry-pick|revert)(?:\ |$)""",
    re.X,
).match
_ANNOUNCED = re.compile(r"^\[[^\]\n]+ ([0-9a-f]{7,64})\] (.*)", re.M)
_MESSAGE_OPTION = re.compile(r"-[a-z]*m|--message").fullmatch
_HERE_DOCUMENT = re.compile(r"<<.*\n\s*(.+)").search


class Commit(Struct):
    # None if git did not print it, as with `--quiet`.
    hash: str | None
    subject: str | None
    item_id: int


def files_changed(db: IndexReader, calls: Conditions) -> Iterator[tuple[int, int | None, str]]:
    """The Session, time and whole path of each edit that succeeded."""
    # Some runtimes record no outputs, so a missing one says nothing there.
    has_outputs = f"""EXISTS (SELECT 1 FROM main._items
        WHERE session_id = edits.session_id AND role = '{roles.TOOL_OUTPUT}')"""
    edits: list[Any] = db.execute(
        f"""SELECT session_id, occurred_at, file, new_file FROM edits
        WHERE item_id IN (SELECT item_id FROM main._edits JOIN main._items AS i USING (item_id)
            WHERE {calls}) AND coalesce(succeeded, NOT {has_outputs}) ORDER BY item_id, position""",
        calls.bindings,
    ).fetchall()
    for session_id, at, *paths in edits:
        yield from ((session_id, at, path) for path in paths if path)


def commits_made(db: IndexReader, calls: Conditions) -> Iterator[tuple[int, int | None, Commit]]:
    """The Session and time of each commit that git announced, or made quietly and without error."""
    rows: list[Any] = db.execute(
        f"""SELECT item_id, session_id, occurred_at, block_id, text_start, text_bytes, detail_bytes
        FROM main._items AS i WHERE role = '{roles.SHELL_CALL}' AND {calls}
            AND (programs IS NULL OR instr(programs, '"git')) ORDER BY item_id""",
        calls.bindings,
    ).fetchall()
    committing = [(row, found) for row in rows if (found := _committing(db, row[3:]))]
    results = results_of(db, (row[0] for row, _ in committing))
    for (item_id, session_id, at, *_), commands in committing:
        if (result := results.get(item_id)) is None or result.refused:
            continue
        output = "\n".join(db.item_text(each) or "" for each in result.output_ids)
        made: list[tuple[str | None, str | None]] = [
            (digits, first_words(subject)) for digits, subject in _ANNOUNCED.findall(output)
        ]
        if not (made or result.failed or re.search("(nothing|no changes) .*to commit", output)):
            # A pipe such as `| tail -1` hides both git's first line and its exit code.
            is_summed_up = re.search(r"\d files? changed|create mode \d", output)
            made = [
                (None, _subject(words)) for words in commands if is_summed_up or _is_quiet(words)
            ]
        for digits, subject in made:
            yield session_id, at, Commit(digits, subject, item_id)


def _committing(db: IndexReader, place: Any) -> list[list[str]]:
    """The arguments of each git command in a call that may make a commit."""
    if not re.search("commit|cherry-pick|revert", db.exact_text(*place[:3])):
        return []
    fragments = decode(f"{{{db.detail(*place) or ''}}}").get("shell_fragments", [])
    if not any(fragment["statements"] for fragment in fragments):
        return [[]] if "git " in db.exact_text(*place[:3]) else []  # Only its output can tell.
    return [
        invocation["argv"]
        for fragment in fragments
        for statement in fragment["statements"]
        for invocation in statement["invocations"]
        if invocation["program"] == "git" and _COMMITS(" ".join(invocation["argv"]))
        if {"--dry-run", "--no-commit", "--abort"}.isdisjoint(invocation["argv"])
    ]


def _is_quiet(words: list[str]) -> bool:
    return any(re.fullmatch("--quiet|-[a-z]*q[a-z]*", word) for word in words)


def _subject(words: list[str]) -> str | None:
    for option, message in pairwise(words):
        if _MESSAGE_OPTION(option):
            if found := _HERE_DOCUMENT(message):
                return first_words(found[1])
            try:
                return first_words(" ".join(shlex.split(message)).partition("\n")[0])
            except ValueError:
                return None
    return None
