"""Users' own JSON on Sessions. It is kept with the evidence, so it outlives any index."""

import msgspec
from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.evidence.archive import now_ms
from tracekeep.evidence.store import Evidence

MAX_METADATA_BYTES = 1 << 20


class Metadata(Struct):
    runtime: str
    native_id: str
    # JSON text, exactly as it was given; None if there is none.
    metadata: str | None = None
    # 0 before the first change. It goes on rising after a deletion.
    version: int = 0
    updated_at: int | None = None


class MetadataState(Struct):
    """It differs after every change to any Session's metadata."""

    rows: int
    last_updated_at: int | None
    sum_of_versions: float
    sum_of_times: float


def read_metadata(evidence: Evidence, runtime: str, native_id: str) -> Metadata:
    query = "SELECT * FROM session_metadata WHERE runtime = ? AND native_id = ?"
    row = evidence.db.execute(query, (runtime, native_id)).get
    return _checked(evidence, Metadata(*row or (runtime, native_id)))


def all_metadata(evidence: Evidence, *, deleted: bool = False) -> list[Metadata]:
    """The rows that have a document or, if `deleted`, those that no longer do."""
    query = "SELECT * FROM session_metadata WHERE (metadata IS NULL) = ?"
    return [_checked(evidence, Metadata(*row)) for row in evidence.db.execute(query, (deleted,))]


def metadata_state(evidence: Evidence) -> MetadataState:
    query = "SELECT count(*), max(updated_at), total(version), total(updated_at)"
    return MetadataState(*evidence.db.execute(f"{query} FROM session_metadata").get)


def erase_metadata(evidence: Evidence, runtime: str, native_id: str, at: int) -> None:
    """The row stays, with a later time, so that no older backup's document replaces it."""
    evidence.db.execute(
        "UPDATE session_metadata SET metadata = NULL, version = version + 1,"
        " updated_at = max(?, updated_at + 1) WHERE (runtime, native_id) = (?, ?)",
        (at, runtime, native_id),
    )


def _checked(evidence: Evidence, found: Metadata) -> Metadata:
    if "\0" in (found.metadata or ""):  # A page of zeros passes its checksum.
        raise evidence.damaged_in(f"the metadata of {found.native_id} is cut short")
    return found


def write_metadata(
    evidence: Evidence, runtime: str, native_id: str, text: str | None, if_version: int | None
) -> Metadata:
    """Replace the document, or with None delete it."""
    if text is not None:
        if len(text) > MAX_METADATA_BYTES:
            raise InvalidInputError(f"metadata is limited to {MAX_METADATA_BYTES:,} characters")
        try:
            msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InvalidInputError(f"the metadata is not JSON: {error}") from error
    with evidence.transaction():
        stored = read_metadata(evidence, runtime, native_id)
        if if_version not in (None, stored.version):
            raise InvalidInputError(
                f"the metadata is at version {stored.version}, not {if_version}"
            )
        if text != stored.metadata:
            stored = Metadata(runtime, native_id, text, stored.version + 1, now_ms())
            evidence.db.execute(
                "INSERT OR REPLACE INTO session_metadata VALUES (?, ?, ?, ?, ?)",
                msgspec.structs.astuple(stored),
            )
    return stored
