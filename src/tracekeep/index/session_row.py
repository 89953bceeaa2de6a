"""A Session's row in the index."""

from tracekeep.index.batch import Row, parent_columns
from tracekeep.runtimes.timeline import Timeline


def session_row(
    runtime: str,
    origin: str,
    timeline: Timeline,
    native_id: str,
    identity: int | None,
    rule: str | None,
) -> Row:
    header = timeline.header
    created = min(filter(None, (header.own_time, header.first_time)), default=None)
    return (
        timeline.session_id, runtime, timeline.key, native_id, identity, rule, header.name,
        header.working_directory, header.opening, created, header.last_time, timeline.loop_count,
        timeline.item_count, *parent_columns(header.forked_from),
        *parent_columns(header.delegated_from), origin,
    )  # fmt: skip
