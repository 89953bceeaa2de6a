"""The tables that are read. An upgraded database has those of OpenCode 1, frozen, and of 2."""

from tracekeep.runtimes.layouts import LayoutTable, SessionsOfEither, SomeColumns

_FIRST = ("session", "message", "part")
_SECOND = ("session_v2", "session_message")
_ROWS = ("session_id", "time_updated", "data")


def _project(sessions: str) -> SomeColumns:
    return SomeColumns(
        "project",
        "id",
        id_column=f"'project of {sessions}'",
        where=f"id = (SELECT project_id FROM {sessions} WHERE id = ?1)",
        beside=_FIRST if sessions == "session" else _SECOND,
        kept=("worktree", "vcs"),
    )


TABLES = (
    SessionsOfEither("session", "id", beside=_FIRST + _SECOND, other=("session_v2", "id")),
    LayoutTable("session", "id", "time_updated", beside=_FIRST),
    LayoutTable("message", *_ROWS, beside=_FIRST),
    LayoutTable("part", *_ROWS, beside=_FIRST),
    LayoutTable("session_v2", "id", "time_updated", beside=_SECOND),
    LayoutTable("session_message", *_ROWS),
    LayoutTable("session_part", *_ROWS, id_column="message_id || '/' || ordinal", beside=_SECOND),
    LayoutTable(
        "blob",
        "hash",
        id_column="hash",
        where="hash IN (SELECT hash FROM blob_ref WHERE session_id = ?1)",
        beside=_SECOND,
    ),
    _project("session"),
    _project("session_v2"),
)
