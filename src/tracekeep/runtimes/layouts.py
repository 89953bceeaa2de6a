"""Tables for a database whose layout depends on the release that wrote it. None is required."""

from tracekeep.runtimes.tables import Table


class LayoutTable(Table, frozen=True):
    """A table that is read only if the database also has the others of its layout."""

    required: bool = False
    beside: tuple[str, ...] = ()
    # SQL that holds for the Session's rows, where no column of theirs names the Session.
    where: str | None = None

    def condition(self) -> str:
        # These always hold, and do not compile where a table is absent.
        checks = "".join(f" AND (1 OR EXISTS (SELECT 1 FROM {each}))" for each in self.beside)
        return f"({self.where or Table.condition(self)}){checks}"


class SessionsOfEither(LayoutTable, frozen=True):
    """Stands first, to list the Sessions that either of two tables names. It gives no rows."""

    where: str | None = "?1 IS NULL"
    # The other table, and its column of keys.
    other: tuple[str, str] = ("", "")

    def sessions_query(self) -> str:
        pairs = ((self.name, self.session_column), self.other)
        keys = (f"SELECT CAST({column} AS TEXT) AS key FROM {name}" for name, column in pairs)
        return f"SELECT DISTINCT key FROM ({' UNION ALL '.join(keys)}) WHERE key != ''"


class SomeColumns(LayoutTable, frozen=True):
    """A table whose other columns are settings, or change with no change to the Session."""

    kept: tuple[str, ...] = ()

    def summary_query(self, columns: list[str]) -> str:
        return Table.summary_query(self, list(self.kept))

    def rows_query(self, columns: list[str]) -> str:
        no_blobs = ", NULL" * (len(columns) - len(self.kept))
        return f"SELECT *{no_blobs} FROM ({Table.rows_query(self, list(self.kept))})"
