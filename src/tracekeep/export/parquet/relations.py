"""Reading the public relations out of an index, for `export --format parquet` and `batch`."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from tracekeep.export import ExportReport
from tracekeep.export.parquet.columns import Content, schemas
from tracekeep.export.parquet.dataset import Dataset, count_rows
from tracekeep.export.parquet.location import Location
from tracekeep.export.parquet.writer import GROUP_BYTES, DataFile, RelationWriter
from tracekeep.folder import StrPath
from tracekeep.model.text import estimated_tokens
from tracekeep.pricing.prices import listed_name
from tracekeep.query.connection import IndexReader, define
from tracekeep.query.opening import open_reader
from tracekeep.query.sql.running import add_metadata

_OF_CHOSEN = "session_id IN temp.chosen"
# For relations that do not name their Session.
_CHOSEN = {
    "records": f"source_id IN (SELECT source_id FROM sources WHERE {_OF_CHOSEN})",
    "trace_edges": f"record_id IN (SELECT record_id FROM trace_records WHERE {_OF_CHOSEN})",
}


def open_for(folder: Path, content: Content) -> IndexReader:
    return open_reader(folder, content.text and content.masked, exporting=True)


def write_relations(
    db: IndexReader,
    folder: Path,
    to: Location,
    content: Content,
    session_ids: Iterable[int] | None = None,
) -> list[DataFile]:
    """Stage the rows of these Sessions, or all rows. The caller holds a snapshot."""
    add_metadata(db, folder)
    define(db, _listed_name=lru_cache(1024)(lambda model: model and listed_name(model)))
    if session_ids is not None:
        db.execute("CREATE TEMP TABLE chosen (session_id INTEGER PRIMARY KEY)")
        db.executemany("INSERT OR IGNORE INTO chosen VALUES (?)", zip(session_ids))
    relations = schemas(content.text)
    writers = {name: RelationWriter(to, name, schema) for name, schema in relations.items()}
    stand_ins = {} if content.text else {'model_calls."model"': "_listed_name(model)"}

    def columns(relation: str) -> str:
        names = (f'{relation}."{name}"' for name in relations[relation].names)
        return ", ".join(stand_ins.get(name, name) for name in names)

    def where(relation: str) -> str:
        return "1" if session_ids is None else _CHOSEN.get(relation, _OF_CHOSEN)

    for name in relations.keys() - {"items", "blobs"}:
        with writers[name] as writer:
            for row in db.execute(f"SELECT {columns(name)} FROM {name} WHERE {where(name)}"):
                writer.add(row)
    # Together, so that each text is decompressed and masked once. Reading it through SQLite twice
    # more for its blob would take longer than all of the blob's other work.
    blob = "NULL, NULL, blobs.full_bytes, NULL" if content.text else columns("blobs")
    rows = db.execute(
        f"SELECT {columns('items')}, {blob}"
        f" FROM items LEFT JOIN blobs ON blob_id = item_id WHERE {where('items')}"
    )
    split, text_at = len(relations["items"]), relations["items"].get_field_index("text")
    size_at = split + relations["blobs"].get_field_index("full_bytes")
    with writers["items"] as items, writers["blobs"] as blobs:
        for row in rows:
            items.add(row[:split])
            if (size := row[size_at]) is not None:
                if content.text:
                    blobs.add((row[0], row[text_at], size, estimated_tokens(row[text_at])))
                else:
                    blobs.add(row[split:])
                if size > GROUP_BYTES // 16:  # Neither the text nor its block is needed again.
                    db.forget_blocks()
    return [file for writer in writers.values() for file in writer.files]


def export_parquet(
    db: IndexReader, folder: Path, to: StrPath, content: Content, session_ids: Iterable[int] | None
) -> ExportReport:
    location = Location(to)
    with location.errors():
        store_id = db.execute("SELECT store_id FROM main._progress").get
        dataset = Dataset(location, content, "export", xxh3_128_hexdigest(store_id.encode()))
        try:
            files = dataset.publish(write_relations(db, folder, location, content, session_ids))
        except BaseException:
            with suppress(OSError):
                dataset.discard_staged()
            raise
    rows = count_rows(files)
    paths = [location.uri(file.published) for file in files]
    return ExportReport(content.masked, rows["sessions"], rows["items"], paths)
