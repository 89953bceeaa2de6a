"""Whole Sessions, with their calls' arguments and their model calls, for exports."""

from collections.abc import Iterator

from tracekeep.index.relations import DUPLICATE
from tracekeep.model.ids import id_range
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.transcript import ModelCall, Transcript, read_sections
from tracekeep.query.sessions import Session, children

# Deeper subagents are exported beside their parents, since formats limit their nesting.
_DEEPEST = 32


def read_whole(db: IndexReader, sessions: list[Session], subagents: bool) -> Iterator[Transcript]:
    """One at a time. A subagent is inside its parent if both are asked for, and nowhere else."""
    chosen = {(each.runtime, each.native_id) for each in sessions}
    waiting = sorted(
        sessions, key=lambda each: subagents and (each.runtime, each.delegated_from) in chosen
    )
    done: set[int] = set()

    def read(session: Session, depth: int) -> Transcript:
        done.add(session.session_id)
        transcript = _read_one(db, session)
        for child in children(db, session, "delegated_key") if subagents else ():
            if depth == _DEEPEST:
                waiting.append(child)
            elif child.session_id not in done:
                transcript.subagents.append(read(child, depth + 1))
        return transcript

    for session in waiting:
        if session.session_id not in done:
            yield read(session, 0)


def _read_one(db: IndexReader, session: Session) -> Transcript:
    """Without its subagents."""
    calls = db.execute(
        f"SELECT {', '.join(ModelCall.__struct_fields__)} FROM _model_calls"
        f" WHERE session_id = ? AND inherited != {DUPLICATE} ORDER BY call_id",
        (session.session_id,),
    )
    sections = read_sections(db, session, Conditions())
    transcript = Transcript(session, sections, [], [], None)
    transcript.model_calls = [ModelCall(*row) for row in calls]
    rows = db.execute(
        "SELECT item_id, duration_ms, block_id, text_start, text_bytes, detail_bytes FROM _items"
        " WHERE item_id BETWEEN ? AND ? AND (detail_bytes NOT NULL OR duration_ms NOT NULL)",
        id_range(session.session_id),
    )
    for item_id, duration, *place in rows:
        if duration is not None:
            transcript.durations[item_id] = duration
        if place[-1]:
            transcript.arguments[item_id] = db.arguments(*place)
    return transcript
