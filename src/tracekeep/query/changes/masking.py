"""Contents are rebuilt from exact text, and masked whole before they are compared or shown."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tracekeep.query.connection import IndexReader

if TYPE_CHECKING:
    from tracekeep.secrets.known import KnownSecrets

MASKED = "Likely secrets are masked, so this is not the file's own text."


class Masker:
    """With the secrets of every Session that a content may have come from."""

    def __init__(self, db: IndexReader, session_ids: Iterable[int]) -> None:
        self._known: KnownSecrets | None = None
        if db.masked:
            from tracekeep.query.masked.families import joined
            from tracekeep.query.masked.reader import as_masked

            self._known = joined(map(as_masked(db).known, set(session_ids)))

    def text(self, text: str) -> str:
        if self._known is None:
            return text
        from tracekeep.secrets.masking import mask

        return mask(text, self._known.find_any)

    def name(self, name: str) -> str:
        return name if self._known is None else self._known.mask_name(name)
