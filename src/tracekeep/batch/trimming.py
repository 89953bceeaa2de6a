"""A worker's other task: write a part's files again, without the groups that no longer stand."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from tracekeep.batch.job import Job, check_worker
from tracekeep.batch.receipts import Group, Receipt
from tracekeep.export.parquet.columns import schemas
from tracekeep.export.parquet.location import Location
from tracekeep.export.parquet.writer import DataFile, RelationWriter
from tracekeep.model.ids import STRIDE


class Trim(NamedTuple):
    receipt: Receipt
    # Positions among its groups.
    standing: set[int]


def trim_part(job: Job, trim: Trim) -> Receipt:
    check_worker(job)
    groups = [trim.receipt.groups[position] for position in sorted(trim.standing)]
    files = []
    with job.output.errors():
        for file in trim.receipt.files:
            schema = schemas(job.content.text)[file.relation]
            with RelationWriter(job.output, file.relation, schema) as writer:
                _copy(job.output, file, groups, writer)
            files += writer.files
    return replace(trim.receipt, groups=groups, files=files)


def _copy(output: Location, file: DataFile, groups: list[Group], to: RelationWriter) -> None:
    by_source = file.relation in ("sources", "records")
    ids = [i for group in groups for i in (group.source_ids if by_source else group.session_ids)]
    kept = pa.array(ids, pa.int64())
    name = file.published if output.exists(file.published) else file.staged
    with output.filesystem.open_input_file(output.path(name)) as stream:
        parquet = pq.ParquetFile(stream)
        for number in range(parquet.num_row_groups):
            table = parquet.read_row_group(number, use_threads=False)
            if file.relation == "blobs":
                owners = pc.divide(table["blob_id"], STRIDE)
            else:
                owners = table["source_id" if by_source else "session_id"]
            to.add_table(table.filter(pc.is_in(owners, kept)))
