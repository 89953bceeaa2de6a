"""A read-only connection to the index, with the functions that its relations use."""

from pathlib import Path
from typing import Any

import apsw

from tracekeep.database import connect
from tracekeep.errors import NoIndexError
from tracekeep.index.schema import FILE_NAME, VERSION
from tracekeep.index.text import restored
from tracekeep.model.tokens import estimated_tokens
from tracekeep.query.snippets import snippet
from tracekeep.query.terms import match_expression, terms_of


def open_reader(folder: Path) -> apsw.Connection:
    path = folder / FILE_NAME
    if not path.exists():
        raise NoIndexError(f"there is no index in {folder} yet. Run `tracekeep sync`.")
    db = connect(path, write=False)
    if db.pragma("user_version") != VERSION:
        db.close()
        raise NoIndexError(
            f"{path} is not of this release. Run `tracekeep sync` to derive it anew."
        )
    functions: dict[str, Any] = {
        "blob_text": restored,
        "estimated_tokens": lambda text: None if text is None else estimated_tokens(str(text)),
        "search_query": lambda query: match_expression(str(query)),
        "search_snippet": _search_snippet,
    }
    for name, function in functions.items():
        db.create_scalar_function(name, function, deterministic=True)
    return db


def _search_snippet(text: str | None, query: str, length: int, literal: Any = None) -> str | None:
    terms = (
        [literal] if isinstance(literal, str) and literal in (text or "") else terms_of(str(query))
    )
    return None if text is None else snippet(str(text), terms, int(length))
