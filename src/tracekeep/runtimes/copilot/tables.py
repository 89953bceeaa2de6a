"""The tables of `session-store.db` that are read. Earlier releases keep no usage there."""

from tracekeep.runtimes.layouts import LayoutTable, SessionsOfEither

USAGE = "assistant_usage_events"
TABLES = (
    SessionsOfEither("sessions", "id", beside=(USAGE,), other=(USAGE, "session_id")),
    LayoutTable(USAGE, "session_id"),
    LayoutTable("sessions", "id", beside=(USAGE,)),
    LayoutTable("session_refs", "session_id", beside=(USAGE,)),
)
