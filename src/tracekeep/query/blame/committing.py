"""The calls that were seen to make a commit."""

import re
from typing import Any

from tracekeep.index.relations import DUPLICATE
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE
from tracekeep.query.blame.candidates import phrase_of
from tracekeep.query.blame.places import Place, Places
from tracekeep.query.blame.repository import Commit
from tracekeep.query.connection import IndexReader

# Hooks and a prompt for permission lie between a call and its commit.
_LONGEST_WAIT_MS = 15 * 60_000
_SECOND_MS = 1000
_PRINTED = f"""SELECT item_id, occurred_at, (SELECT subject FROM _commits
        WHERE item_id = c.item_id AND position = c.position)
    FROM main._commits AS c JOIN main._items USING (item_id)
    WHERE inherited != {DUPLICATE} AND """
_WITH_HASH = _PRINTED + "substr(hash, 1, 7) = substr(?1, 1, 7) AND instr(?1, hash) = 1"
_WITH_SUBJECT = f"""{_PRINTED} subject = ?1 AND occurred_at BETWEEN ?2 AND ?3
    AND (SELECT occurred_at FROM main._items WHERE item_id = output_id) >= ?3 - {_SECOND_MS}"""
_RUNNING_THEN = f"""SELECT c.item_id FROM main.item_search AS found
    CROSS JOIN main._items AS c ON c.item_id = found.rowid
    WHERE item_search MATCH ?1 AND c.role = '{roles.SHELL_CALL}' AND c.inherited != {DUPLICATE}
        AND c.occurred_at BETWEEN ?2 AND ?3 AND EXISTS (SELECT 1 FROM main._items
            WHERE item_id BETWEEN c.item_id AND c.item_id + 50 AND +call_item_id = c.item_id
                AND failed IS NOT 1 AND occurred_at >= ?3 - {_SECOND_MS})"""
_COMMITS = re.compile(r"\bgit\b[^\n;&|]*\scommit\b").search


def committers(db: IndexReader, places: Places, commit: Commit) -> dict[int, bool]:
    """Their Items, each with whether git printed this very hash."""
    found = {
        item_id: True
        for item_id, at, subject in list[Any](db.execute(_WITH_HASH, (commit.id,)))
        # Seven digits do repeat between repositories.
        if (subject or "").strip() == commit.subject.strip()
        or abs((at or 0) - commit.committed_at) < _LONGEST_WAIT_MS
    }
    if found or not commit.subject:
        return found
    # A rebase changes the hash, and `--quiet` prints none. The subject and its time remain.
    times = commit.authored_at - _LONGEST_WAIT_MS, commit.authored_at + _SECOND_MS
    rows = list[Any](db.execute(_WITH_SUBJECT, (commit.subject, *times)))
    items = [item_id for item_id, _, subject in rows if subject == commit.subject]
    if not items:
        for (item_id,) in list[Any](db.execute(_RUNNING_THEN, (phrase_of(commit.subject), *times))):
            script = db.item_text(item_id) or ""
            if _COMMITS(script) and commit.subject in script:
                items.append(item_id)
    return {each: False for each in items if places.of_session(each // STRIDE) >= Place.UNSTATED}
