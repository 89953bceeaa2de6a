"""A data folder, and connections to its index."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Self

from zstandard import ZstdError

from tracekeep.database import store_errors
from tracekeep.errors import BusyError, DamagedError, InvalidInputError, NoIndexError, StoreError
from tracekeep.folder import EVIDENCE_FILE, INDEX_FILE, PRICES_FILE, StrPath, data_folder, printable

if TYPE_CHECKING:
    from tracekeep.query.connection import IndexReader
    from tracekeep.query.masked.families import Families
    from tracekeep.query.masked.results import Owners
    from tracekeep.query.scope import Scope
    from tracekeep.secrets.known import KnownSecrets
    from tracekeep.sync.report import SyncReport


def scope_of(kind: type, filters: Mapping[str, object]) -> Scope:
    """Python does not check `**filters`, and one that is ignored would give a wrong answer."""
    from tracekeep.query.scope import Scope

    if unknown := filters.keys() - kind.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    return Scope(filters)


class OpenFolder:
    def __init__(self, data: StrPath | None = None, *, masked: bool = False) -> None:
        """With `masked`, no question's answer holds a likely credential."""
        self.masked = masked
        self.folder = data_folder(data)
        # Idle connections, each with the inode that it opened: a sync may replace the file.
        self._idle: list[tuple[int, IndexReader]] = []
        if masked:
            from tracekeep.query.masked.results import guard

            guard(self, self._owners, but=("close",))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(IndexError):  # Another thread may take the last one.
            while self._idle:
                self._idle.pop()[1].close(force=True)

    @contextmanager
    def _owners(self) -> Iterator[Owners]:
        """Whose secrets mask an answer that did not come from the index. It opens on first use."""
        from tracekeep.query.masked.reader import as_masked
        from tracekeep.secrets.known import NOTHING

        opened: list[Families] = []

        def owner(kind: str, *name: object) -> KnownSecrets:
            try:
                if not opened:
                    opened.append(as_masked(stack.enter_context(self._reading())).families)
            except NoIndexError:
                return NOTHING
            known: KnownSecrets = getattr(opened[0], f"of_{kind}")(*name)
            return known

        with ExitStack() as stack:
            yield owner

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Name the store that an error of SQLite's came from."""
        path = self.folder / INDEX_FILE
        try:
            with store_errors(self.folder / EVIDENCE_FILE), store_errors(path):
                yield
        except (DamagedError, ZstdError) as error:
            if isinstance(error, DamagedError) and error.path != path:
                raise
            raise NoIndexError(
                f"{path} is damaged. Run `tracekeep rebuild`: nothing is lost."
            ) from error

    def apply_prices(self) -> None:
        """Price all calls anew if `prices.toml` has changed. A sync does this too.

        Raise `InvalidInputError` if the file cannot be used. If the index cannot be written just
        now, it stays behind, as `freshness` tells.
        """
        from tracekeep.query.totals.pricing import read_price_state

        with self._reading() as db:
            state = read_price_state(self.folder, db)
        if state.changed:
            from tracekeep.keep.prices import reprice

            with suppress(BusyError, StoreError):
                reprice(self.folder)
        if state.problem:
            raise InvalidInputError(state.problem)

    def _repriced(self, report: SyncReport) -> SyncReport:
        from tracekeep.sync.report import FileProblem

        try:
            with suppress(StoreError):  # The sync has said what there is to say of the stores.
                self.apply_prices()
        except InvalidInputError as error:
            report.failed.append(FileProblem(printable(str(self.folder / PRICES_FILE)), str(error)))
        self.close()  # A sync leaves no store open.
        return report

    @contextmanager
    def _reading(self) -> Iterator[IndexReader]:
        """One snapshot of the index."""
        from tracekeep.query.opening import open_reader

        with self._faults():
            inode, db = 0, None
            with suppress(OSError, IndexError):
                inode = os.stat(self.folder / INDEX_FILE).st_ino
                opened, db = self._idle.pop()
                if opened != inode:
                    db.close()
                    db = None
            db = db or open_reader(self.folder, self.masked)
            try:
                with db:
                    db.refuse_unless_whole()
                    yield db
            except StoreError as error:
                db.mask_error(error)
                raise
            finally:
                db.end_question()
                self._idle.append((inode, db))

    @contextmanager
    def _sharing(self, masked: bool) -> Iterator[IndexReader]:
        """The same, for what is written out. That may be masked when questions are not."""
        from tracekeep.query.opening import open_reader

        with self._faults(), closing(open_reader(self.folder, masked, exporting=True)) as db, db:
            try:
                yield db
            except StoreError as error:
                if self.masked:
                    db.mask_error(error)
                raise

    def _allow_exact_text(self, wanted: bool) -> None:
        if wanted and self.masked:
            raise InvalidInputError("this History is masked, and gives no secret away")
