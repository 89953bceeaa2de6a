"""The Items within a question's filters that come closest to its meaning."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import numpy as np
from numpy.typing import NDArray

from tracekeep.meaning.model import load_model
from tracekeep.meaning.pieces import ROLES
from tracekeep.meaning.settings import Settings
from tracekeep.meaning.store import OF_TITLE, Place
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader
from tracekeep.query.meaning.passages import Passage
from tracekeep.query.meaning.scan import load_pieces, nearest_places
from tracekeep.query.scope import Scope
from tracekeep.query.search.candidates import REPEATED, item_conditions, roles_named

# Closeness is 0 for texts that have nothing in common, and 1 for the same text.
_LEAST_CLOSENESS = 0.25
# How many different texts are weighed, and how many Items are then ranked.
_WEIGHED, _RANKED = 150, 40
_AT_ONCE = 128
# What an agent says along the way is less often what people remember.
_IN_PASSING = 0.9
# "Review the changes" is near to many questions and answers none, so a short text loses this much.
_SHORT_BYTES, _SHORTNESS = 150, 0.2
# A Session that keeps coming back to a subject is about it: its other near Items add these shares.
_SUPPORT = (0.2, 0.1, 0.05, 0.025)


class _Near(NamedTuple):
    place: Place
    closeness: float


def nearest_items(
    db: IndexReader,
    store: apsw.Connection,
    folder: Path,
    settings: Settings,
    query: str,
    scope: Scope,
) -> dict[int, Passage]:
    """By Item, the best first."""
    vector = load_model(settings).of_query(query)
    pieces = load_pieces(folder, store)
    places, cosines = nearest_places(store, pieces, _allowed(db, pieces.places, scope), vector)
    closeness = (cosines - settings.unrelated) / max(1 - settings.unrelated, 0.01)
    closeness[places["kind"] == ROLES.index(roles.COMMENTARY)] *= _IN_PASSING
    order = np.lexsort((-places["item_id"], -closeness))
    order = order[closeness[order] >= _LEAST_CLOSENESS]
    nearest = (_Near(Place(*places[each].item()), float(closeness[each])) for each in order)
    found: dict[int, _Near] = {}
    copies: Counter[int] = Counter()
    unrepeated = (each for each in nearest if copies[each.place.vector_id] < REPEATED)
    for near in _in_scope(db, unrepeated, scope):
        place = near.place
        if copies[place.vector_id] < REPEATED and (not db.masked or _is_as_shown(db, store, near)):
            found.setdefault(place.item_id, near)
            copies[place.vector_id] += 1
            if len(copies) >= _WEIGHED:
                break
    best = _with_support(list(found.values()))[:_RANKED]
    return {each.place.item_id: _passage(store, each) for each in best}


def _with_support(found: list[_Near]) -> list[_Near]:
    """The best first."""
    in_session: dict[int, dict[int, float]] = defaultdict(dict)
    for place, closeness in sorted(found, key=lambda each: -each.closeness):
        in_session[place.item_id // STRIDE][place.vector_id] = max(closeness - _LEAST_CLOSENESS, 0)

    def score(near: _Near) -> float:
        texts = in_session[near.place.item_id // STRIDE]
        others = (surplus for each, surplus in texts.items() if each != near.place.vector_id)
        return near.closeness + sum(map(mul, _SUPPORT, others))

    return sorted(found, key=score, reverse=True)


def _allowed(db: IndexReader, places: NDArray[Any], scope: Scope) -> NDArray[np.bool_]:
    """Filters apply before the nearest are chosen, or a narrow question would find nothing."""
    allowed, given = np.ones(len(places), np.bool_), scope.filters
    if names := given.get("role"):
        named = {
            role
            for name in ([names] if isinstance(names, str) else names)
            for role in roles_named(name)
        }
        kinds = [kind for kind, role in enumerate(ROLES) if role in named]
        allowed &= np.isin(places["kind"], kinds + [OF_TITLE] * (roles.REQUEST in named))
    where, (since, until) = scope.sessions(db), scope.span()
    if since is not None:
        where.add("s.last_active_at >= ?", since)
    if until is not None:
        where.add("coalesce(s.created_at, 0) < ?", until)
    if "model" in given:
        used = (
            "SELECT 1 FROM _loops WHERE session_id = s.session_id AND instr(lower(model), lower(?))"
        )
        where.add(f"EXISTS ({used})", given["model"])
    if where:
        rows = db.execute(f"SELECT session_id FROM _sessions AS s WHERE {where}", where.bindings)
        allowed &= np.isin(places["item_id"] // STRIDE, [session_id for (session_id,) in rows])
    return allowed


def _in_scope(db: IndexReader, waiting: Iterator[_Near], scope: Scope) -> Iterator[_Near]:
    """Those whose Items pass the filters and still have the text, weighed by its length."""
    where = item_conditions(scope)
    while batch := list(islice(waiting, _AT_ONCE)):
        rows = db.execute(
            f"""SELECT item_id, digest, text_bytes
            FROM json_each(?) CROSS JOIN _items AS i ON item_id = value WHERE {where}""",
            (str([each.place.item_id for each in batch]), *where.bindings),
        )
        sizes = {(item_id, digest): size for item_id, digest, size in rows}
        for place, closeness in batch:
            if size := sizes.get((place.item_id, place.digest)):
                yield _Near(place, closeness * (1 - _SHORTNESS * max(1 - size / _SHORT_BYTES, 0)))


def _passage(store: apsw.Connection, near: _Near) -> Passage:
    place = near.place
    piece_hash = store.execute("SELECT hash FROM vectors WHERE vector_id = ?", (place.vector_id,))
    return Passage(place.item_id, near.closeness, piece_hash.get, place.kind == OF_TITLE)


def _is_as_shown(db: IndexReader, store: apsw.Connection, near: _Near) -> bool:
    """A word may have turned out to be a secret since the piece was embedded."""
    passage = _passage(store, near)
    return passage.piece_hash in passage.pieces(db)
