"""`export --format parquet`: one data folder's relations."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from tracekeep.export.parquet.columns import Content
from tracekeep.export.parquet.dataset import Dataset, count_rows
from tracekeep.export.parquet.location import Location
from tracekeep.export.parquet.relations import write_relations
from tracekeep.export.report import ExportReport
from tracekeep.folder import StrPath
from tracekeep.query.connection import IndexReader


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
