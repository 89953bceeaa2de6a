"""Reading a plain column of `items` where a query digs the same value out of `semantic`.

Trace Index has indexes on these expressions, so its queries join by them. Here `semantic` is put
together for each row, and SQLite indexes only columns by itself: such a join would try every
pair of Items.
"""

import re
from collections import Counter

import apsw
import apsw.ext

_EXTRACTION = re.compile(
    r"""\b(?i:json_extract) \s*\(\s* (\w+\.)? (?i:semantic) \s*,\s*
    '\$\.(?:(role)|value\.(call_item_id))' \s*\)""",
    re.X,
)
_MOST_EXTRACTIONS = 100


def with_plain_columns(db: apsw.Connection, query: str) -> str:
    """A query with the same rows. It must be one that was found to do nothing but read."""
    found = list(_EXTRACTION.finditer(query))[:_MOST_EXTRACTIONS]
    authorizer, reads = db.authorizer, _reads(db, query) if found else Counter()
    for each in reversed(found):
        column = each[2] or each[3]
        shorter = f"{query[: each.start()]} {each[1] or ''}{column} {query[each.end() :]}"
        now = _reads(db, shorter)
        # In a subquery's or another table's row, these names could mean anything.
        if now[column] - reads[column] == reads["semantic"] - now["semantic"] > 0:
            query, reads = shorter, now
    db.authorizer = authorizer
    return query


def _reads(db: apsw.Connection, query: str) -> Counter[str | None]:
    """How often SQLite resolves a name to each column of the view `items`."""
    try:
        actions = apsw.ext.query_info(db, query, actions=True).actions or []
    except apsw.SQLError:
        return Counter()
    return Counter(each.column_name for each in actions if each.table_name == "items")
