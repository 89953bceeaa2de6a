"""What a name given for reading means: a Session, or an Item in one."""

import apsw

from tracekeep.errors import NotFoundError
from tracekeep.model.ids import STRIDE
from tracekeep.model.item_refs import id_in_digits, id_in_ref
from tracekeep.query.sessions import Session, find_session, session_with_id


def find_place(db: apsw.Connection, name: str) -> tuple[Session, int | None]:
    """The Session, and the Item's id if the name is an Item's.

    Digits alone may begin a Session's id, so they are an Item's only if they do not.
    """
    if (item_id := id_in_ref(name)) is None:
        try:
            return find_session(db, name), None
        except NotFoundError:
            if (item_id := id_in_digits(name)) is None or not _exists(db, item_id):
                raise
    if not _exists(db, item_id):
        raise NotFoundError(f"there is no Item {name}. It may have been forgotten.")
    return session_with_id(db, item_id // STRIDE), item_id


def _exists(db: apsw.Connection, item_id: int) -> bool:
    return bool(db.execute("SELECT 1 FROM _items WHERE item_id = ?", (item_id,)).get)
