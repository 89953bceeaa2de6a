"""Bringing the vectors up to date with the index. No sync and no question waits for it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import apsw
import numpy as np

from tracekeep import lock
from tracekeep.database import delete_store, is_damaged, snapshot, store_errors, transaction
from tracekeep.errors import DamagedError
from tracekeep.folder import INDEX_FILE, VECTORS_FILE
from tracekeep.index.openings import opening_item
from tracekeep.index.title_search import title_of
from tracekeep.meaning import store as vectors
from tracekeep.meaning.model import Vector, load_model
from tracekeep.meaning.pieces import content_of, pieces_of, spoken_items
from tracekeep.meaning.progress import EMBEDDER, index_state, session_stamps
from tracekeep.meaning.settings import Settings, read_settings
from tracekeep.query.masked.families import members_of
from tracekeep.query.masked.reader import MaskedReader
from tracekeep.secrets import edition
from tracekeep.sync.report import Progress

# Pieces for each commit: all that a kill can lose.
_AT_ONCE = 32


class _Piece(NamedTuple):
    item_id: int
    digest: int
    kind: int
    hash: bytes
    text: str


class _OvertakenError(Exception):
    """Something was forgotten, or the settings have changed, since the work began."""


def update_vectors(folder: Path, progress: Progress, *, wait: bool) -> None:
    """With `wait`, wait for any other process that embeds, and check the whole store first."""
    path = folder / VECTORS_FILE
    with lock.hold(folder, EMBEDDER, wait=wait, waiting=lambda: progress("waiting", 0, 0)):
        if wait and is_damaged(path):
            delete_store(path)
        while settings := read_settings(folder):
            try:
                with vectors.open_vectors(folder) as store:
                    is_of_another = vectors.header_of(store).model != settings.fingerprint
                if is_of_another:
                    delete_store(path)
                with vectors.open_vectors(folder, write=True) as store:
                    _Embedding(folder, settings, store).run(progress)
                return
            except _OvertakenError:
                continue
            except DamagedError as error:
                if error.path != path:
                    raise
                delete_store(path)


class _Embedding:
    def __init__(self, folder: Path, settings: Settings, store: apsw.Connection) -> None:
        self._folder, self._settings, self._store = folder, settings, store
        store.execute("UPDATE header SET model = ?", (settings.fingerprint,))
        self._epoch = vectors.header_of(store).epoch

    def run(self, progress: Progress) -> None:
        with store_errors(self._folder / INDEX_FILE), closing(MaskedReader(self._folder)) as index:
            with _question(index):
                state, stamps = index_state(index), session_stamps(index, edition.digest())
                sizes = dict[int, int](
                    index.execute("SELECT session_id, items FROM main._sessions")
                )
            held = dict[int, str](self._store.execute("SELECT session_id, stamp FROM sessions"))
            waiting = [each for each in stamps if held.get(each) != stamps[each]]
            listed, done, total = set(waiting), 0, sum(sizes[each] for each in waiting)
            for session_id in waiting:
                # The snapshot ends before the slow part, since `forget` has to wait for it.
                with _question(index):
                    pieces = list(_pieces(index, session_id))
                    content = content_of(index, session_id)
                    relatives = members_of(index, session_id) if index.known(session_id) else []
                # What this Session gives away is secret in its relatives too.
                outdated = (set(relatives) & stamps.keys()) - listed
                waiting += outdated
                listed |= outdated
                places, signs = self._placed(pieces)
                row = session_id, stamps[session_id], content, sizes[session_id]
                self._save(row, places, signs, outdated)
                done += sizes[session_id]
                progress("embedding", min(done, total), total)
        with self._writing():
            may_have_unused = vectors.header_of(self._store).index_state is None
            if (gone := held.keys() - stamps.keys()) or may_have_unused:
                vectors.drop_sessions(self._store, gone)
            self._store.execute("UPDATE header SET index_state = ?", (state,))

    def _placed(self, pieces: list[_Piece]) -> tuple[list[vectors.Place], bytes]:
        texts = {each.hash: each.text for each in pieces}
        new = [each for each in texts if not self._stored(each)]
        for start in range(0, len(new), _AT_ONCE):
            model = load_model(self._settings)
            batch = new[start : start + _AT_ONCE]
            rows = [(each, _quantised(model.of_text(texts[each]))) for each in batch]
            with self._writing():
                self._store.executemany("INSERT INTO vectors (hash, vector) VALUES (?, ?)", rows)
        places, signs = [], []
        for piece in pieces:
            if not (stored := self._stored(piece.hash)):
                raise _OvertakenError
            places.append(vectors.Place(piece.item_id, piece.digest, stored[0], piece.kind))
            signs.append(np.packbits(np.frombuffer(stored[1], np.int8) > 0).tobytes())
        return places, b"".join(signs)

    def _stored(self, text_hash: bytes) -> tuple[int, bytes] | None:
        query = "SELECT vector_id, vector FROM vectors WHERE hash = ?"
        found: tuple[int, bytes] | None = self._store.execute(query, (text_hash,)).get
        return found

    def _save(
        self,
        row: tuple[int, str, str, int],
        places: list[vectors.Place],
        signs: bytes,
        outdated: set[int],
    ) -> None:
        with self._writing():
            used = {each.vector_id for each in places}
            if vectors.vector_ids(self._store, row[0]) - used:
                # Noted in the store, since they may be of a secret and this run may be killed.
                self._store.execute("UPDATE header SET index_state = NULL")
            self._store.execute(
                "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?);"
                "UPDATE header SET revision = random()",
                (*row, vectors.packed(places), signs),
            )
            self._store.executemany(
                "UPDATE sessions SET stamp = '' WHERE session_id = ?", zip(outdated)
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with transaction(self._store):
            is_current = read_settings(self._folder) == self._settings
            if not is_current or vectors.header_of(self._store).epoch != self._epoch:
                raise _OvertakenError
            yield


@contextmanager
def _question(index: MaskedReader) -> Iterator[None]:
    try:
        with snapshot(index):
            index.refuse_unless_whole()
            yield
    finally:
        index.end_question()


def _pieces(index: MaskedReader, session_id: int) -> Iterator[_Piece]:
    opening = opening_item(index, session_id)
    for item_id, digest, kind in spoken_items(index, session_id):
        texts = {kind: index.item_text(item_id) or ""}
        if item_id == opening:
            texts[vectors.OF_TITLE] = title_of(index, session_id)
        for each, text in texts.items():
            yield from (_Piece(item_id, digest, each, *piece) for piece in pieces_of(text).items())


def _quantised(vector: Vector) -> bytes:
    return bytes(np.rint(vector * (127 / (np.abs(vector).max() or 1))).astype(np.int8))
