"""The `ledger.db` of an attached folder. It takes no more entries, but it does take erasures."""

from contextlib import closing
from pathlib import Path

from tracekeep.folder import LEDGER_FILE
from tracekeep.ledger.storage import location
from tracekeep.ledger.storage.sqlite_store import MOVED, SqliteStore
from tracekeep.ledger.storage.store import LEDGER_ID, Store

# The last notice of erasure whose bytes are gone from the file.
_FOLLOWED = "moved.erasures"


def follow_erasures(folder: Path) -> None:
    with closing(location.open_store(folder)) as store:
        erase_as_in(store, folder)


def erase_as_in(store: Store, folder: Path) -> None:
    """Take out of the file whatever any host has erased in the database since it was frozen."""
    with closing(SqliteStore(folder / LEDGER_FILE, even_if_moved=True)) as frozen:
        with frozen.reading() as before:
            moved_to = before.setting(MOVED)
            followed = int(before.setting(_FOLLOWED) or before.last_sequence())
        if not moved_to:
            return
        with store.reading() as now:
            same = moved_to == now.setting(LEDGER_ID)
            if not (same and (rows := now.erasures_after(followed))):
                return
            with frozen.writing() as old:
                for row in rows:
                    if row.sha256:
                        old.erase_content(row.sha256, now.entry(row.notice).owner)
                    elif row.entry:
                        old.erase_body(row.entry)
        frozen.scrub()
        with frozen.writing() as old:
            old.put_setting(_FOLLOWED, b"%d" % max(row.notice for row in rows))
