"""Showing, for a hit that has none of the query's words, the piece that came close in meaning."""

from typing import NamedTuple

from tracekeep.index.title_search import title_of
from tracekeep.meaning.pieces import pieces_of
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader
from tracekeep.query.search.hits import SNIPPET_LENGTH, Hit, with_title_records
from tracekeep.query.search.snippets import snippet
from tracekeep.query.sessions import Session


class Passage(NamedTuple):
    """An Item's closest piece. A title's stands at the Session's first request."""

    item_id: int
    closeness: float
    piece_hash: bytes
    in_title: bool

    def pieces(self, db: IndexReader) -> dict[bytes, str]:
        """All those of its text, as the reader shows that."""
        session_id = self.item_id // STRIDE
        text = title_of(db, session_id) if self.in_title else db.item_text(self.item_id)
        return pieces_of(text or "")


def show_passage(db: IndexReader, hit: Hit, session: Session, passage: Passage) -> None:
    """Pieces are cut from masked text, so an unmasked one may lack it. The hit then stays as is."""
    pieces = passage.pieces(db)
    if (piece := pieces.get(passage.piece_hash)) is None:
        return
    is_first = next(iter(pieces)) == passage.piece_hash
    if passage.in_title:
        hit.in_title, hit.record_ids = True, with_title_records(db, session, hit.record_ids)
    elif is_first:
        return
    hit.snippet, _ = snippet(piece if is_first else f"…{piece}", [], SNIPPET_LENGTH)
