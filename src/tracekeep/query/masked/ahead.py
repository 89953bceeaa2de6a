"""Searching the latest Sessions for secrets before any question needs them."""

from contextlib import closing
from pathlib import Path

from tracekeep.database import snapshot
from tracekeep.query.masked.reader import MaskedReader
from tracekeep.query.sessions import LATEST_FIRST

# Every start of a server looks at these again, so their number is bounded.
_SESSIONS = 5000
# Sessions for each snapshot of the index. `forget` has to wait for one to end.
_AT_ONCE = 20


def search_ahead(folder: Path) -> None:
    with closing(MaskedReader(folder)) as db:
        latest = f"SELECT session_id FROM _sessions {LATEST_FIRST} LIMIT {_SESSIONS}"
        session_ids = [session_id for (session_id,) in db.execute(latest)]
        for start in range(0, len(session_ids), _AT_ONCE):
            with snapshot(db):
                for session_id in session_ids[start : start + _AT_ONCE]:
                    db.known(session_id)
            db.end_question()
