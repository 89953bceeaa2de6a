"""Whether search by meaning works, and how much of the history it covers."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw
from msgspec import Struct

from tracekeep import lock
from tracekeep.database import snapshot, store_errors
from tracekeep.errors import DamagedError, NoIndexError, StoreError, TracekeepError
from tracekeep.folder import INDEX_FILE
from tracekeep.meaning.progress import EMBEDDER, embedded_share, index_state
from tracekeep.meaning.settings import SWITCH_ON, Settings, is_on, read_settings, require_extra
from tracekeep.meaning.store import header_of, open_vectors
from tracekeep.query.connection import IndexReader


class SemanticStatus(Struct):
    on: bool
    model: str | None = None
    # The share of the history that is embedded, from 0 to 1.
    embedded: float = 0
    # Whether the index has changed since it was last embedded whole.
    behind: bool = False
    # Whether a process is embedding now.
    working: bool = False
    # How many different pieces of text have a vector.
    vectors: int = 0
    # Why search goes by words alone, or does worse than it could.
    problem: str | None = None


@contextmanager
def reading_vectors(folder: Path, settings: Settings) -> Iterator[apsw.Connection | None]:
    """One state of the store, or None if it has no vectors of this model."""
    try:
        with open_vectors(folder) as store, snapshot(store):
            yield store if header_of(store).model == settings.fingerprint else None
    except DamagedError as error:
        raise StoreError(f"{error} {SWITCH_ON}") from error


def read_semantic_status(folder: Path, *, check_model: bool = True) -> SemanticStatus:
    status = SemanticStatus(is_on(folder))
    try:
        if settings := read_settings(folder):
            status.model = settings.model.name
            require_extra()
            status.working = lock.is_held(folder, EMBEDDER)
            _add_progress(status, folder, settings)
            if check_model:
                from tracekeep.meaning.model import check_files

                check_files(settings)
    except (TracekeepError, ImportError) as error:
        status.problem = str(error)
    return status


def _add_progress(status: SemanticStatus, folder: Path, settings: Settings) -> None:
    with (
        suppress(NoIndexError),
        store_errors(folder / INDEX_FILE),
        closing(IndexReader(folder)) as index,
    ):
        status.behind = True
        with reading_vectors(folder, settings) as store:
            if store is not None:
                status.behind = header_of(store).index_state != index_state(index)
                status.embedded = embedded_share(index, store)
                status.vectors = store.execute("SELECT count(*) FROM vectors").get
