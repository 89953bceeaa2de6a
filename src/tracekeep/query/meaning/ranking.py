"""The ranking by meaning that a search fuses with its own. Whatever fails, words still work."""

from pathlib import Path
from typing import NamedTuple

from tracekeep import lock
from tracekeep.errors import InvalidInputError, NotFoundError, TracekeepError
from tracekeep.meaning.languages import is_in_another_script
from tracekeep.meaning.progress import EMBEDDER, embedded_share
from tracekeep.meaning.settings import read_settings, require_extra
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader
from tracekeep.query.meaning.passages import Passage, show_passage
from tracekeep.query.meaning.status import reading_vectors
from tracekeep.query.scope import Scope
from tracekeep.query.search.hits import SearchResult, search
from tracekeep.query.search.terms import Query, parse

# While agents work, the last few Items always wait. Words find those meanwhile.
_NEARLY_ALL = 0.99
# From this closeness on, a hit is no weak one, though it has none of the words.
_STRONG = 0.45


class ByMeaning(NamedTuple):
    # By Item, the closest first.
    passages: dict[int, Passage]
    note: str | None = None


def search_with_meaning(
    db: IndexReader, folder: Path, query: str, scope: Scope, limit: int, offset: int
) -> SearchResult:
    meant = by_meaning(db, folder, query, scope)
    others = [list(meant.passages)] if meant.passages else []
    found = search(db, query, scope, limit=limit, offset=offset, others=others)
    found.note = meant.note
    sessions = {each.session_id: each for each in found.sessions}
    for hit in found.hits:
        if not (hit.marks or hit.in_title) and (passage := meant.passages.get(hit.item_id)):
            show_passage(db, hit, sessions[hit.item_id // STRIDE], passage)
    strong = (each for each in meant.passages.values() if each.closeness >= _STRONG)
    found.weak &= not any(each.item_id // STRIDE in sessions for each in strong)
    return found


def by_meaning(db: IndexReader, folder: Path, query: str, scope: Scope) -> ByMeaning:
    is_about_calls = "tool" in scope.filters or scope.filters.get("failed")
    if is_about_calls or not _has_meaning(parse(query, ranked=True)):
        return ByMeaning({})
    try:
        return _ranked(db, folder, query, scope)
    except (InvalidInputError, NotFoundError):  # A filter's fault.
        raise
    except (TracekeepError, ImportError) as error:
        return ByMeaning({}, f"Searched by words alone: {error}")


def _has_meaning(query: Query) -> bool:
    """Operators and a lone phrase ask for exact matches, and a lone id, path or name is no idea."""
    terms = [term for term in query.wanted() if not term.quoted]
    if query.has_operators or not terms:
        return False
    is_word = terms[0].text.isalpha() and not terms[0].parts()
    return len(terms) > 1 or is_word or is_in_another_script(terms[0].text)


def _ranked(db: IndexReader, folder: Path, query: str, scope: Scope) -> ByMeaning:
    if (settings := read_settings(folder)) is None:
        return ByMeaning({})
    require_extra()
    if settings.model.english_only and is_in_another_script(query):
        return ByMeaning(
            {},
            "Searched by words alone: the model knows only English. "
            "For other languages, run `tracekeep semantic on --model multilingual`.",
        )
    with reading_vectors(folder, settings) as store:
        if store is None:
            return ByMeaning({}, _lag_note(folder, 0))
        from tracekeep.query.meaning.nearest import nearest_items

        found = nearest_items(db, store, folder, settings, query, scope)
        return ByMeaning(found, _lag_note(folder, embedded_share(db, store)))


def _lag_note(folder: Path, share: float) -> str | None:
    if share >= _NEARLY_ALL:
        return None
    note = f"Search by meaning covers {share:.0%} of the history so far, and words cover it all."
    return note if lock.is_held(folder, EMBEDDER) else f"{note} Run `tracekeep semantic update`."
