"""`trigram_query`, which Trace Index 0.3 has: the match for Items that may hold a literal text.

The index is of words, and a literal may begin and end inside one. Its end is a prefix query. Its
beginning is looked up among the index's words.
"""

import shlex
from contextlib import closing
from typing import Any

import apsw

from tracekeep.errors import InvalidInputError
from tracekeep.index.schema import TOKENIZER
from tracekeep.index.scripts import spaced

_MOST_WORDS = 5000


def literal_match(index_path: str, literal: str) -> str:
    # The caller's connection is in the middle of a statement, and may create nothing.
    with closing(apsw.Connection(index_path, flags=apsw.SQLITE_OPEN_READONLY)) as db:
        name, *arguments = shlex.split(TOKENIZER)
        tokenize = db.fts5_tokenizer(name, arguments)
        text = spaced(literal).encode()
        tokens: list[Any] = list(tokenize(text, apsw.FTS5_TOKENIZE_QUERY, None))
        if not tokens:
            raise InvalidInputError(f"{literal!r} has no letter or digit. Use instr(text, …).")
        first, *rest = (token[2] for token in tokens)
        starts = [first]
        if not tokens[0][0]:  # Nothing stands before its first word.
            db.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, item_search, row)")
            query = f"SELECT term FROM words WHERE term GLOB ? LIMIT {_MOST_WORDS + 1}"
            pattern = f"*{first}" if rest else f"?*{first}*"
            starts += [term for (term,) in db.execute(query, (pattern,)) if term != first]
    if len(starts) <= _MOST_WORDS:
        return " OR ".join(f'text: "{" ".join([start, *rest])}"*' for start in starts)
    if rest:
        return f'text: "{" ".join(rest)}"*'
    raise InvalidInputError(f"{literal!r} is in over {_MOST_WORDS:,} words. Use instr(text, …).")
