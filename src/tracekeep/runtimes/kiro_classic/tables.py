"""A conversation is one JSON value, which is archived as a row for each turn and other member."""

from tracekeep.runtimes.tables import Table

CONVERSATIONS, TURNS = "conversations_v2", "history"
# The id of a turn's row starts with this. That of another member is its name.
TURN = f"{TURNS}/"
_VALUE = "iif(json_valid(value), value, json_object('unreadable', CAST(value AS TEXT)))"
# A compaction drops turns, so a position names one only if its response has no id.
_TURN_ID = f"""'{TURN}' || coalesce(
    iif(part.type IN ('object', 'array'), coalesce(
        part.value ->> '$.assistant.Response.message_id',
        part.value ->> '$.assistant.ToolUse.message_id',
        part.value ->> '$[1].Response.message_id',
        part.value ->> '$[1].ToolUse.message_id'), NULL),
    part.key)"""
_PART = """CASE WHEN part.type IN ('object', 'array') THEN json(part.value)
    WHEN part.type IN ('true', 'false') THEN json(part.type) ELSE part.value END"""


class _Conversations(Table, frozen=True):
    def rows_query(self, columns: list[str]) -> str:
        def parts(part_id: str, path: str, where: str) -> str:
            return (
                f"SELECT CAST({part_id} AS TEXT), CAST(json_object('table', '{self.name}', 'id',"
                f" CAST({part_id} AS TEXT), 'row', json_object('value', {_PART})) AS BLOB)"
                f"{', NULL' * len(columns)} FROM own, json_each(own.document, '{path}') AS part"
                f" WHERE {where}"
            )

        latest = "ORDER BY updated_at DESC LIMIT 1"  # It has a row for each folder that loaded it.
        return (
            f"WITH own AS MATERIALIZED (SELECT {_VALUE} AS document FROM {self.name}"
            f" WHERE {self.condition()} {latest})"
            f" {parts('part.key', '$', f'part.key != {TURNS!r}')}"
            f" UNION ALL {parts(_TURN_ID, f'$.{TURNS}', '1')}"
        )


TABLES = (_Conversations(CONVERSATIONS, "conversation_id"),)
