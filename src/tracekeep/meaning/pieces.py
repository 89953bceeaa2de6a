"""Which texts of a Session are embedded, and the pieces that each is cut into."""

from collections.abc import Iterator

import apsw
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from tracekeep.index.title_search import title_of
from tracekeep.model import roles

# People remember what was said. Commands and output are many times as much, and words find them.
ROLES = (roles.REQUEST, roles.STEERING, roles.FINAL_ANSWER, roles.COMMENTARY)
# In characters and in bytes. One vector blurs a longer text, and a shorter one has no subject.
_LONGEST, _SHORTEST = 600, 12
# A very long text is a pasted log or file. Its author's words are at its start and its end.
_FROM_START, _FROM_END = 6, 2


def spoken_items(index: apsw.Connection, session_id: int) -> list[tuple[int, int, int]]:
    """Each one's id, the digest of its text, and the place of its role in `ROLES`."""
    rows = index.execute(
        f"""SELECT item_id, digest, role FROM main._items
        WHERE session_id = ? AND role IN {ROLES} AND text_bytes ORDER BY item_id""",
        (session_id,),
    )
    return [(item_id, digest, ROLES.index(role)) for item_id, digest, role in rows]


def content_of(index: apsw.Connection, session_id: int) -> str:
    """A hash of all that a Session's vectors are made from."""
    texts = spoken_items(index, session_id), title_of(index, session_id, "main._sessions")
    return xxh3_64_hexdigest(ascii(texts).encode())


def pieces_of(text: str) -> dict[bytes, str]:
    """By their hashes."""
    head, tail = _LONGEST * _FROM_START, _LONGEST * _FROM_END
    parts = [text] if len(text) <= head + tail else [text[:head], text[-tail:]]
    pieces = (piece.encode() for part in parts for piece in _cut(part))
    return {xxh3_128_digest(each): each.decode() for each in pieces if len(each) >= _SHORTEST}


def _cut(text: str) -> Iterator[str]:
    """At the largest break that leaves a piece at least half full."""
    while len(text) > _LONGEST:
        breaks = (
            text.rfind(each, _LONGEST // 2, _LONGEST) for each in ("\n\n", "\n", ". ", "。", " ")
        )
        end = next((at + 1 for at in breaks if at > 0), _LONGEST)
        yield " ".join(text[:end].split())
        text = text[end:]
    yield " ".join(text.split())
