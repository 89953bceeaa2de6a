"""The files that calls changed, and the commits that they made.

Each function takes conditions on the calls, as rows `i` of `main._items`.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import REFUSED
from tracekeep.model.text import first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.digest.activity import day_of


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


def commits_made(db: IndexReader, calls: Conditions) -> list[tuple[int, int | None, Commit]]:
    """The Session and time of each commit that git announced, or made quietly and without error.

    An amendment takes the place of that day's commit with the same subject.
    """
    rows: list[Any] = db.execute(
        f"""SELECT c.item_id, call.session_id, call.occurred_at, hash, subject, action
        FROM _commits AS c JOIN main._items AS call ON call.item_id = c.item_id
        JOIN main._items AS output ON output.item_id = c.output_id
        WHERE c.item_id IN (SELECT item_id FROM main._commits JOIN main._items AS i USING (item_id)
            WHERE {calls})
            AND (hash != '' OR (output.failed IS NOT 1 AND output.variant IS NOT '{REFUSED}'))
        ORDER BY c.item_id, position""",
        calls.bindings,
    ).fetchall()
    made: list[tuple[int, int | None, Commit]] = []
    places: dict[tuple[int, str | None, str | None], int] = {}
    for item_id, session_id, at, digits, subject, action in rows:
        commit = Commit(digits or None, subject and first_words(subject), item_id)
        key = session_id, day_of(at), subject
        if action == "amend" and subject and key in places:
            made[places[key]] = session_id, at, commit
        else:
            places[key] = len(made)
            made.append((session_id, at, commit))
    return made
