"""The tables that are read. A key, such as `agent:main:main`, has one Session after another."""

from tracekeep.runtimes.layouts import SomeColumns
from tracekeep.runtimes.tables import Table

WINDOWS, EVENTS = "session_windows", "transcript_events"

# Spawning names only keys, so a Session also gets the rows that give its relatives' ids.
_RELATIVES = f"""session_id IN (
    SELECT ?1
    UNION SELECT (SELECT parent.session_id FROM {WINDOWS} AS own, {WINDOWS} AS parent
        WHERE own.session_id = ?1 AND parent.session_key = own.spawned_by
        AND parent.created_at <= own.created_at ORDER BY parent.created_at DESC LIMIT 1)
    UNION SELECT child.session_id FROM {WINDOWS} AS own, {WINDOWS} AS child
        WHERE own.session_id = ?1 AND child.spawned_by = own.session_key
        AND child.created_at >= own.created_at AND NOT EXISTS (
            SELECT 1 FROM {WINDOWS} AS later WHERE later.session_key = own.session_key
            AND later.created_at > own.created_at AND later.created_at <= child.created_at))"""


class _Windows(SomeColumns, frozen=True):
    def sessions_query(self) -> str:
        return f"SELECT DISTINCT session_id FROM {EVENTS}"


TABLES = (
    _Windows(
        WINDOWS,
        "session_id",
        required=True,
        id_column="session_id",
        where=_RELATIVES,
        kept=("session_id", "session_key", "spawned_by", "created_at", "display_name"),
    ),
    Table(EVENTS, "session_id", "created_at", "event_json", id_column="seq", order="seq"),
)
