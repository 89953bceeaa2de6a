"""Whose an imported archive is, and what it has forgotten."""

from collections.abc import Iterator

from tracekeep.evidence.archive import Archive
from tracekeep.evidence.holders import holders_of_session
from tracekeep.evidence.recovery import first_nonce, is_copy_of
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import (
    EVERYWHERE,
    OURS,
    Tombstone,
    Tombstones,
    origins_with_tombstones,
)


def default_origin(evidence: Evidence, other: Evidence) -> str:
    """The name that it was last imported under, or else its host's.

    Strangers share names such as `localhost`, so one that is in use gets a suffix.
    """
    host, store_id = other.header.origin or evidence.origin, other.header.store_id
    if host == evidence.origin and (is_copy_of(evidence, other) or not other.exists):
        return host
    known = list(evidence.db.execute("SELECT store_id, first_nonce, origin FROM imported_archives"))
    if names := [name for known_id, _, name in known if known_id == store_id]:
        return str(names[0])
    nonce = first_nonce(other)  # It outlasts a restore, which gives the archive a new id.
    suffixed = f"{host}-{(nonce.hex() if nonce else store_id)[:6]}"
    users = {known_nonce for _, known_nonce, name in known if name == host}
    is_free = not users and host != evidence.origin
    return host if is_free or (nonce and nonce in users) else suffixed


def known_origins(evidence: Evidence) -> list[str]:
    query = "SELECT origin FROM sources UNION SELECT origin FROM imported_paths"
    return [origin for (origin,) in evidence.db.execute(query)]


def remember_origin(evidence: Evidence, other: Evidence, origin: str) -> None:
    row = other.header.store_id, first_nonce(other), origin
    evidence.db.execute("REPLACE INTO imported_archives VALUES (?, ?, ?)", row)


def sessions_named(evidence: Evidence, runtime: str, native_id: str) -> list[int]:
    """The Sessions that metadata under this id is about."""
    rows = evidence.db.execute(
        "SELECT session_id FROM sessions WHERE runtime = ?1"
        " AND (key = ?2 OR key > ?2 || '@' AND key < ?2 || 'A')",
        (runtime, native_id),
    )
    return [session_id for (session_id,) in rows]


def import_tombstones(archive: Archive, other: Evidence) -> set[int]:
    """Take in the other's tombstones. Return the Sessions for which any are new."""
    is_own, changed = archive.origin == OURS, set()
    # The secrets come first, since they decide how a Session's id is stored.
    if archive.theirs.add(EVERYWHERE, Tombstones(other).everywhere):
        changed.add(EVERYWHERE)
    for runtime, key, tombstone in _of_sessions(other, relayed=not is_own):
        session_id = archive.session(runtime, key)
        if is_own and archive.evidence.sources_of(session_id):
            # Our own backup removes no Session that is here, and stops none from growing.
            tombstone = Tombstone(
                tombstone.fingerprints, tombstone.starts, tombstone.texts, holes=tombstone.holes
            )
        if archive.theirs.add(session_id, tombstone):
            changed.add(session_id or EVERYWHERE)
    return changed


def _of_sessions(other: Evidence, relayed: bool) -> Iterator[tuple[str, str, Tombstone]]:
    """The other's tombstones and, if `relayed`, those of origins that hold a Session alone."""
    query = "SELECT runtime, key FROM sessions WHERE session_id = ?"
    for origin in sorted({OURS, *(origins_with_tombstones(other) if relayed else ())}):
        tombstones = Tombstones(other, origin)
        for session_id in sorted(tombstones.session_ids() - {EVERYWHERE}):
            if origin == OURS or holders_of_session(other, session_id) <= {origin}:
                for runtime, key in list(other.db.execute(query, (session_id,))):
                    yield runtime, key, tombstones.of(session_id)
