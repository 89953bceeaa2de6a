"""The files that calls changed, and the commits that they made.

Each function takes conditions on the calls, as rows `i` of `main._items`.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tracekeep.index.edit_relations import OF_FILE, edits_where
from tracekeep.model import roles
from tracekeep.model.facts import REFUSED
from tracekeep.model.ids import STRIDE
from tracekeep.model.text import first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.digest.activity import day_of


class Commit(Struct):
    # None if git did not print it, as with `--quiet`.
    hash: str | None
    subject: str | None
    item_id: int


def shown_commit(db: IndexReader, commit: Commit) -> Commit:
    """Masked before it is cut, since the cut may be inside a secret."""
    texts = commit.hash, commit.subject
    digits, subject = (text and db.shown_name(text, commit.item_id // STRIDE) for text in texts)
    return Commit(digits, subject and first_words(subject), commit.item_id)


def files_changed(
    db: IndexReader, calls: Conditions, *, exact: bool = False
) -> Iterator[tuple[int, int | None, str]]:
    """The call, time and whole path of each edit that succeeded. If `exact`, it is not masked."""
    relation = f"({edits_where(OF_FILE)})" if exact else "edits"
    # Some runtimes record no outputs, so a missing one says nothing there.
    has_outputs = f"""EXISTS (SELECT 1 FROM main._items
        WHERE session_id = edits.session_id AND role = '{roles.TOOL_OUTPUT}')"""
    edits: list[Any] = db.execute(
        f"""SELECT item_id, occurred_at, file, new_file FROM {relation} AS edits
        WHERE item_id IN (SELECT item_id FROM main._edits JOIN main._items AS i USING (item_id)
            WHERE {calls}) AND coalesce(succeeded, NOT {has_outputs}) ORDER BY item_id, position""",
        calls.bindings,
    ).fetchall()
    for item_id, at, *paths in edits:
        yield from ((item_id, at, path) for path in paths if path)


def commits_made(db: IndexReader, calls: Conditions) -> list[tuple[int, int | None, Commit]]:
    """The Session and time of each commit that git announced, or made quietly and without error.

    An amendment takes the place of that day's commit with the same subject. Nothing is masked or
    cut yet: see `shown_commit`.
    """
    rows: list[Any] = db.execute(
        f"""SELECT c.item_id, call.session_id, call.occurred_at, hash, subject, action
        FROM main._commits AS c JOIN main._items AS call ON call.item_id = c.item_id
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
        commit = Commit(digits or None, subject, item_id)
        key = session_id, day_of(at), subject
        if action == "amend" and subject and key in places:
            made[places[key]] = session_id, at, commit
        else:
            places[key] = len(made)
            made.append((session_id, at, commit))
    return made
