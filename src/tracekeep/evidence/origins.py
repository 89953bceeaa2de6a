"""Through whom the archive holds each Source, and what another archive has forgotten."""

from collections import defaultdict
from collections.abc import Iterator

from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import EVERYWHERE, NOTHING, OURS, Forgotten, Tombstones


def holders_of(evidence: Evidence, source_id: int) -> set[str]:
    """The origins that it was imported from, and `OURS` if it was captured here."""
    return {place.origin or OURS for place in evidence.places(source_id)}


def holders_of_session(evidence: Evidence, session_id: int | None) -> set[str]:
    sources = evidence.sources("session_id = ?", session_id)
    return {holder for source in sources for holder in holders_of(evidence, source.source_id)}


def sessions_named(evidence: Evidence, runtime: str, native_id: str) -> list[int]:
    """Those that metadata under this id is about."""
    rows = evidence.db.execute(
        "SELECT session_id FROM sessions WHERE runtime = ?1"
        " AND (key = ?2 OR key > ?2 || '@' AND key < ?2 || 'A')",
        (runtime, native_id),
    )
    return [session_id for (session_id,) in rows]


def held_through(evidence: Evidence, origin: str) -> str:
    """A condition on Sources."""
    rows = evidence.db.execute("SELECT source_id FROM imported_paths WHERE origin = ?", (origin,))
    return f"source_id IN ({', '.join(str(source_id) for (source_id,) in rows)})"


def withdraw(archive: Archive, source_id: int, origin: str) -> None:
    """The origin holds the Source no more, and another does."""
    evidence, db = archive.evidence, archive.db
    db.execute("DELETE FROM imported_paths WHERE source_id = ? AND origin = ?", (source_id, origin))
    holders = [each or evidence.origin for each in sorted(holders_of(evidence, source_id))]
    if evidence.sources("source_id = ?", source_id)[0].origin not in holders:
        db.execute("UPDATE sources SET origin = ? WHERE source_id = ?", (holders[0], source_id))
    archive.touch(source_id)
    archive.needs_scrubbing()


def learn(archive: Archive, other: Evidence) -> set[int]:
    """Note what the other has forgotten. Return the Sessions of which that is news."""
    db, is_own, changed = archive.db, archive.theirs is archive.tombstones, set()
    for runtime, key, news in _forgotten_in(other, relayed=not is_own):
        session_id, _ = archive.session(Label(runtime, key, "", "", "", None))
        if is_own and news.removed_at:  # Nothing that is here is removed, or stops growing.
            if archive.evidence.sources("session_id = ?", session_id):
                news = Forgotten(news.fingerprints, news.starts, news.texts)
            elif news.for_good:
                query = "UPDATE sessions SET forgotten_at = coalesce(forgotten_at, ?)"
                db.execute(f"{query} WHERE session_id = ?", (news.removed_at, session_id))
        if archive.theirs.add(session_id, news):
            changed.add(session_id or EVERYWHERE)
    return changed


def _forgotten_in(other: Evidence, relayed: bool) -> Iterator[tuple[str, str | None, Forgotten]]:
    found: dict[int, Forgotten] = defaultdict(Forgotten)
    own = Tombstones(other.db)
    for session_id in own.session_ids():
        found[session_id] = own.of(session_id)
    query = "SELECT session_id, forgotten_at FROM sessions WHERE forgotten_at"
    for session_id, at in other.db.execute(query):
        found[session_id] |= Forgotten(removed_at=at, for_good=True)
    # What its own origins have forgotten counts where it has acted on that.
    query = "SELECT DISTINCT origin FROM forgettings WHERE origin != ?"
    for (origin,) in list(other.db.execute(query, (OURS,))) if relayed else ():
        theirs = Tombstones(other.db, origin)
        for session_id in theirs.session_ids() - {EVERYWHERE}:
            if holders_of_session(other, session_id) <= {origin}:
                found[session_id] |= theirs.of(session_id)
    yield "", None, found.pop(EVERYWHERE, NOTHING)
    for session_id, runtime, key in other.db.execute(
        "SELECT session_id, runtime, key FROM sessions"
    ):
        if session_id in found:
            yield runtime, key, found[session_id]
