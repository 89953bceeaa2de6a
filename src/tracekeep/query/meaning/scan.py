"""The vectors nearest to a query's.

The signs of all vectors are compared first, at a bit for each dimension. Only the best of those are
read and compared in full.
"""

from pathlib import Path
from typing import Any, NamedTuple

import apsw
import numpy as np
from numpy.typing import NDArray

from tracekeep.meaning.model import Vector
from tracekeep.meaning.store import PLACE_FIELDS, header_of

_SHORTLIST = 1500


class Pieces(NamedTuple):
    # Of `PLACE_FIELDS`, by Session.
    places: NDArray[Any]
    signs: bytearray


# By data folder, its store's revision and the pieces at that revision. It holds only the latest.
_loaded: dict[Path, tuple[int, Pieces]] = {}


def load_pieces(folder: Path, store: apsw.Connection) -> Pieces:
    revision = header_of(store).revision
    if (held := _loaded.get(folder)) and held[0] == revision:
        return held[1]
    _loaded.clear()
    places, signs = bytearray(), bytearray()
    for session_places, session_signs in store.execute("SELECT places, signs FROM sessions"):
        places += session_places
        signs += session_signs
    pieces = Pieces(np.frombuffer(places, PLACE_FIELDS), signs)
    _loaded[folder] = revision, pieces
    return pieces


def nearest_places(
    store: apsw.Connection, pieces: Pieces, allowed: NDArray[np.bool_], query: Vector
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Some of the allowed places, among them the nearest, and the cosine of each."""
    rows = np.flatnonzero(allowed)
    if not len(rows):
        return pieces.places[:0], np.zeros(0, np.float32)
    vector_ids = pieces.places["vector_id"][rows]
    # A text that is repeated must take only one place on the shortlist.
    distances = np.full(vector_ids.max() + 1, np.iinfo(np.uint16).max, np.uint16)
    distances[vector_ids] = _differing_signs(pieces, query)[rows]
    shortlist = np.flatnonzero(distances < np.iinfo(np.uint16).max)
    if len(shortlist) > _SHORTLIST:
        shortlist = shortlist[np.argsort(distances[shortlist], kind="stable")[:_SHORTLIST]]
    found = store.execute(
        "SELECT vector_id, vector FROM json_each(?) CROSS JOIN vectors ON vector_id = value",
        (str(np.sort(shortlist).tolist()),),
    )
    ids, blobs = zip(*found, strict=True)
    vectors = np.frombuffer(b"".join(blobs), np.int8).reshape(len(ids), -1).astype(np.float32)
    cosines = np.full(len(distances), -2, np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    cosines[list(ids)] = np.einsum("ij,j->i", vectors, query) / np.maximum(lengths, 1)
    listed = np.flatnonzero(cosines[vector_ids] > -2)
    return pieces.places[rows[listed]], cosines[vector_ids[listed]]


def _differing_signs(pieces: Pieces, query: Vector) -> NDArray[np.uint16]:
    bits = np.packbits(query > 0)
    wanted: NDArray[Any] = bits if len(bits) % 8 else bits.view(np.uint64)
    signs = np.frombuffer(pieces.signs, wanted.dtype).reshape(len(pieces.places), -1)
    counts = np.zeros(len(signs), np.uint16)
    for column, word in enumerate(wanted):
        counts += np.bitwise_count(signs[:, column] ^ word)
    return counts
