"""Reading an output folder as DuckDB does, and comparing it with an index."""

from pathlib import Path
from types import SimpleNamespace

import duckdb

from support.queries import contents, rows
from tracekeep.query.sql.schema import describe

RELATIONS = [each.name for each in describe().relations if each.name != "item_search"]
_AS_IN_SQLITE = {"BOOLEAN": '"{0}"::INTEGER', "TIMESTAMP WITH TIME ZONE": 'epoch_ms("{0}")'}


class Parquet:
    """It answers `sql` as a History does, with flags and times as the index has them."""

    def __init__(self, folder):
        self.db, self.types = duckdb.connect(config={"threads": 1}), {}
        for name in RELATIONS:
            files = self.db.read_parquet(f"{Path(folder).as_posix()}/{name}/*.parquet")
            types = self.types[name] = dict(zip(files.columns, map(str, files.types), strict=True))
            shown = (
                _AS_IN_SQLITE.get(kind, '"{0}"').format(c) + f' AS "{c}"'
                for c, kind in types.items()
            )
            files.project(", ".join(shown)).create_view(name)

    def sql(self, query, parameters=(), limit=0):
        found = self.db.execute(query, parameters)
        names = [name for name, *_ in found.description]
        names = [name if names.count(name) == 1 else f"{name}:{n}" for n, name in enumerate(names)]
        return SimpleNamespace(
            rows=[dict(zip(names, row, strict=True)) for row in found.fetchall()]
        )


def facts(index):
    """Every row of a History or a `Parquet`, with ids replaced by what they stand for."""
    sources = """SELECT locator, sources.runtime, kind, missing, native_id,
        (SELECT count(*) FROM records WHERE records.source_id = sources.source_id) AS records
        FROM sources LEFT JOIN sessions USING (session_id)"""
    blobs = """SELECT native_id, role, blobs.text, full_bytes, estimated_tokens FROM blobs
        LEFT JOIN items ON item_id = blob_id LEFT JOIN sessions USING (session_id)"""
    more = {"sources": sources, "blobs": blobs}
    return contents(index) | {name: sorted(rows(index, q), key=repr) for name, q in more.items()}


def check_ids(parquet):
    for name in ("sources", "records", "sessions", "loops", "items", "blobs"):
        ((total, distinct),) = rows(
            parquet, f"SELECT count(*), count(DISTINCT {name[:-1]}_id) FROM {name}"
        )
        assert total == distinct, name


def all_values(folder):
    """What anyone could read out of the folder, as one text."""
    parquet = Parquet(folder)
    others = [p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()]
    return repr([rows(parquet, f"SELECT * FROM {name}") for name in RELATIONS] + others)
