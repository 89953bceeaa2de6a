"""The tables of `sessions.db`.

Goose numbers each day's Sessions from 1, so other machines have the same ids, and a deleted
Session's id is given out again. The key of such a Session is therefore `ID@SECONDS`.
"""

from tracekeep.runtimes.tables import Table, quoted

_ID = "substr(?1, 1, instr(?1 || '@', '@') - 1)"
# Extensions are saved with their variables and headers, which hold credentials.
_SETTINGS = {"extension_data": '$."enabled_extensions.v0"', "recipe_json": "$.extensions"}


def _key(row: str) -> str:
    is_numbered = f"{row}.id GLOB '{'[0-9]' * 8}_[0-9]*' AND length({row}.id) < 15"
    began = f"coalesce('@' || strftime('%s', {row}.created_at), '')"
    return f"{row}.id || iif({is_numbered}, {began}, '')"


def _archived(column: str) -> str:
    name = quoted(column)
    if column in _SETTINGS:
        return f"iif(json_valid({name}), json_remove({name}, '{_SETTINGS[column]}'), NULL) {name}"
    return name


class _OfSession(Table, frozen=True):
    def condition(self) -> str:
        return f"{self.session_column} = {_ID}"


class _Sessions(_OfSession, frozen=True):
    def sessions_query(self) -> str:
        return f"SELECT {_key('sessions')} FROM sessions WHERE id != '' ORDER BY rowid"

    def rows_query(self, columns: list[str]) -> str:
        """Each row without its settings, and with the key of its parent as `parent_key`."""
        if "parent_key" in columns:  # It was restored.
            return Table.rows_query(self, columns)
        parent = "NULL"
        if "parent_session_id" in columns:
            found = f"SELECT {_key('p')} FROM main.sessions p WHERE p.id = s.parent_session_id"
            parent = f"coalesce(({found}), s.parent_session_id)"
        selected = ", ".join([*map(_archived, columns), f"{parent} parent_key"])
        rows = f"SELECT {selected} FROM main.sessions s"
        wanted = ", ".join(f"c{at}" for at in range(2 + len(columns)))
        made = ", ".join(f"c{at}" for at in range(3 + len(columns)))
        return (
            f"WITH sessions AS ({rows}),"
            f" made ({made}) AS ({Table.rows_query(self, [*columns, 'parent_key'])})"
            f" SELECT {wanted} FROM made"
        )


TABLES = (
    _Sessions("sessions", "id", "strftime('%s', updated_at)", order="id", told_by=("working_dir",)),
    _OfSession("messages", "session_id", json_column="content_json", order="created_timestamp"),
    _OfSession("usage_ledger", "session_id", required=False),
    # Some releases keep a second copy of the messages for their editor protocol.
    _OfSession("thread_messages", "session_id", required=False),
)
