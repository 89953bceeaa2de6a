"""What a sync asks of the archive to keep the index in step, and the settings that it changes."""

import os
from collections.abc import Callable

from tracekeep.evidence.journal import FORGOTTEN
from tracekeep.evidence.store import Evidence


def source_ids(evidence: Evidence) -> set[int]:
    return {source_id for (source_id,) in evidence.db.execute("SELECT source_id FROM sources")}


def is_accounted_for(evidence: Evidence, source_id: int, runtime: str, key: str) -> bool:
    """Whether a Source that has gone was forgotten, or its Session was captured again."""
    query = f"""SELECT 1 FROM sessions AS s WHERE (runtime, key) = (?2, ?3) AND (
            EXISTS (SELECT 1 FROM sources WHERE session_id = s.session_id)
            OR session_id IN (SELECT session_id FROM forgotten))
        UNION ALL SELECT 1 FROM journal, json_each(data, '$.source_ids')
        WHERE kind = '{FORGOTTEN}' AND value = ?1"""
    return bool(evidence.db.execute(query, (source_id, runtime, key)).get)


def kept_facts(evidence: Evidence, session_id: int) -> tuple[str | None, bytes | None]:
    """A Session's working directory and encoded lineage, if they outlived their Records."""
    query = """SELECT (SELECT working_directory FROM sessions WHERE session_id = ?1),
        (SELECT data FROM kept_lineage WHERE session_id = ?1)"""
    directory, lineage = evidence.db.execute(query, (session_id,)).get
    return directory, lineage


def forgotten_history(evidence: Evidence) -> Callable[[str], bool] | None:
    """A test of whether a key of history or of a family was forgotten. None if no key was."""
    if not evidence.db.execute("SELECT EXISTS (SELECT 1 FROM forgotten_marks)").get:
        return None
    query = "SELECT 1 FROM forgotten_marks WHERE mark = ?"
    return lambda key: bool(evidence.db.execute(query, (key,)).get)


def remove_root(evidence: Evidence, redacted_path: str) -> None:
    evidence.db.execute("DELETE FROM roots WHERE path = ?", (os.fsencode(redacted_path),))
