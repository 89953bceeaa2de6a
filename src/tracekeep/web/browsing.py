"""The Python API, always masked, with the questions that only pages ask."""

from typing import NamedTuple

from tracekeep.api import History
from tracekeep.evidence import seals
from tracekeep.evidence.store import Evidence
from tracekeep.folder import StrPath
from tracekeep.model.ids import FIRST_LEDGER_RECORD, id_range
from tracekeep.query.images import Image, images_in
from tracekeep.query.listing import Choice, Listing, read_listing
from tracekeep.query.reading.overview import (
    Overview,
    first_item_of_loop,
    read_overview,
    session_with_id,
)
from tracekeep.query.reading.transcript import Item
from tracekeep.query.reading.window import Window, read_item, read_window
from tracekeep.query.records import items_of, logged_as, read_record
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import Session
from tracekeep.query.totals.costliest import Share, read_costliest
from tracekeep.sync.sealing import record_id_of


class Seal(NamedTuple):
    """The ledger's record that commits to a Record."""

    record_id: str
    at: int


class Browsing(History):
    warn_behind = False

    def __init__(self, data: StrPath | None = None) -> None:
        super().__init__(data, masked=True)
        self.owners = self._owners

    def listing(self, scope: Scope, choice: Choice, offset: int, limit: int) -> Listing:
        with self._reading() as db:
            return read_listing(db, scope, choice, offset, limit)

    def costliest(
        self, pages: dict[str, range], *, model: str | None, **scope: str | None
    ) -> dict[str, list[Share]]:
        with self._reading() as db:
            return read_costliest(db, Scope(**scope), model, pages)

    def session_with_id(self, session_id: int) -> Session:
        with self._reading() as db:
            return session_with_id(db, session_id)

    def page(
        self,
        session_id: int,
        *,
        after: int | None = None,
        before: int | None = None,
        item: int | None = None,
        loop: int | None = None,
        end: bool = False,
    ) -> tuple[Window, Overview]:
        with self._reading() as db:
            session = session_with_id(db, session_id)
            if loop is not None:
                item = first_item_of_loop(db, session, loop)
            before = id_range(session_id)[1] + 1 if end else before
            window = read_window(db, session, after=after, before=before, around=item)
            shown = (each.loop.position for each in window.run.sections if each.loop)
            return window, read_overview(db, session, next(shown, 0))

    def item(self, item_id: int) -> tuple[Session, Item]:
        with self._reading() as db:
            return read_item(db, item_id)

    def items_of(self, record_id: int, limit: int) -> list[tuple[int, str]]:
        with self._reading() as db:
            return items_of(db, record_id, limit)

    def seal(self, record_id: int) -> Seal | None:
        """None if it is not sealed yet. A ledger's record is signed itself."""
        if record_id > FIRST_LEDGER_RECORD:
            with self._reading() as db:
                found = logged_as(db, record_id)
            return Seal(*found) if found else None
        with Evidence(self.folder) as evidence:
            entry = seals.seal_of(evidence, record_id)
            return Seal(record_id_of(entry), entry.at) if entry else None

    def images_of(self, item: Item) -> list[Image]:
        """From its exact Records: masking cannot read an image, and could only damage it."""
        records = item.record_ids if item.has_images else []
        return images_in(b"\n".join(read_record(self.folder, each).content for each in records))
