"""Confining a stranger's SQL to the masked relations.

SQLite's authorizer cannot do this alone: it cannot tell a view that reads a private table from a
common table expression with the view's name. So the query must first compile in an empty database
that has the public names and nothing else.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import apsw
import apsw.ext

from tracekeep.errors import InvalidInputError
from tracekeep.query.masked.reader import MaskedReader
from tracekeep.query.sql.schema import describe

# The virtual tables that stay. Some of the others can read a database's raw pages.
_MODULES = ("fts5", "json_each", "json_tree", "jsonb_each", "jsonb_tree", "generate_series")
_QUOTED = re.compile('"[^"]*"')
_NEGATION = re.compile(r"(?<![^\W\d])NOT(?![^\W\d])")
_NEARNESS = re.compile(r"NEAR\s*\(")
_MATCH, _EQUALS = apsw.SQLITE_INDEX_CONSTRAINT_MATCH, apsw.SQLITE_INDEX_CONSTRAINT_EQ


def confine(db: apsw.Connection, query: str, authorize: Callable[..., int]) -> None:
    """Raise SQLite's own error if the query names anything but the public relations."""
    assert isinstance(db, MaskedReader)
    with closing(apsw.Connection(":memory:")) as empty:
        db.add_functions(empty)
        for each in (db, empty):
            each.drop_modules(_MODULES)
            each.create_module("masked_search", _Search(db), use_bestindex_object=True)  # type: ignore[arg-type]
            each.execute("CREATE VIRTUAL TABLE temp.item_search USING masked_search")
            each.create_scalar_function("bm25", lambda rank, *_weights: rank)
        for relation in describe().relations:
            columns = ", ".join(f'"{column.name}"' for column in relation.columns)
            empty.execute(f"CREATE TEMP TABLE IF NOT EXISTS {relation.name} ({columns})")
        empty.authorizer = authorize
        apsw.ext.query_info(empty, query)


class _Search:
    """`item_search` as a virtual table that matches only what the masked text would."""

    def __init__(self, db: MaskedReader) -> None:
        self.db = db

    def Create(self, *_arguments: Any) -> tuple[str, "_Search"]:
        return "CREATE TABLE x (text, parts, item_search HIDDEN, rank HIDDEN)", self

    Connect = Create

    def BestIndexObject(self, plan: apsw.IndexInfo) -> bool:
        for index in range(plan.nConstraint):
            kind = plan.get_aConstraint_iColumn(index), plan.get_aConstraint_op(index)
            if kind in ((0, _MATCH), (2, _MATCH), (2, _EQUALS)):
                plan.set_aConstraintUsage_argvIndex(index, 1)
                plan.set_aConstraintUsage_omit(index, True)
                return plan.get_aConstraint_usable(index)
        return True

    def Open(self) -> "_Matches":
        return _Matches(self.db)

    def Disconnect(self) -> None:
        pass


class _Matches:
    def __init__(self, db: MaskedReader) -> None:
        self.db = db

    def Filter(self, _number: int, _name: str, arguments: tuple[Any, ...]) -> None:
        if not arguments:
            raise InvalidInputError("give item_search a query: item_search(search_query('words'))")
        expression = str(arguments[0])
        # A row that a secret excluded would give the secret away by its absence.
        if _NEGATION.search(_QUOTED.sub(" ", expression)):
            raise InvalidInputError(
                "with secrets masked, a match cannot use NOT. Use SQL's: "
                "item_id NOT IN (SELECT rowid FROM item_search(search_query('word')))"
            )
        query = "SELECT rowid, rank FROM main.item_search(?)"
        self.stored: dict[int, float] = dict(self.db.execute(query, (expression,)))
        # How near two words are would tell how many words the secret between them has.
        self.is_near = bool(_NEARNESS.search(_QUOTED.sub(" ", expression)))
        self.changed: set[int] = set()
        self.rows: Iterator[int] = (each for each in self.stored if self._matches(each, expression))
        self.ranks: dict[float, float] | None = None
        self.Next()

    def _matches(self, item_id: int, expression: str) -> bool:
        if not (item := self.db.shown(item_id)).changed:
            return True
        self.changed.add(item_id)
        return not self.is_near and self.db.matcher.matches(item, expression)

    def _rank(self, item_id: int) -> float:
        """Only the order is kept: a score would tell how many secrets have the word."""
        if self.ranks is None:
            self.rows = iter(list(self.rows))
            scores = {score for each, score in self.stored.items() if each not in self.changed}
            self.ranks = {score: -1 / place for place, score in enumerate(sorted(scores), 1)}
        return 0.0 if item_id in self.changed else self.ranks[self.stored[item_id]]

    def Next(self) -> None:
        self.row = next(self.rows, None)

    def Eof(self) -> bool:
        return self.row is None

    def Rowid(self) -> int | None:
        return self.row

    def Column(self, number: int) -> float | None:
        return self._rank(self.row) if self.row is not None and number >= 2 else None

    def Close(self) -> None:
        pass
