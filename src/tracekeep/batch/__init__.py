"""Indexing more traces than one machine holds, on Ray, into Parquet.

The files are cut into *parts*, and a worker syncs each part by itself. A *group* is a set of files
whose rows depend on one another and on no other file: those of a Session, its copies, its forks and
its subagents. Groups that prove to be related across parts are indexed again, together, and their
first rows are dropped. The same step redoes the groups whose files have changed.
"""

from importlib.util import find_spec

from tracekeep.batch.report import BatchReport
from tracekeep.errors import InvalidInputError, lacking_extra
from tracekeep.folder import StrPath
from tracekeep.sync.report import Progress

__all__ = ["BatchReport", "index_traces"]


def index_traces(
    input: StrPath,
    output: StrPath,
    *,
    address: str | None = None,
    cpus: int | None = None,
    part_bytes: int | None = None,
    masked: bool = True,
    text: bool = True,
    progress: Progress | None = None,
) -> BatchReport:
    """Make `output` hold the relations of the traces under `input`, redoing only what it lacks.

    Both are folders or URIs of pyarrow's filesystems. The work runs on the Ray that this process is
    connected to, else at `address` or `RAY_ADDRESS`, else on `cpus` cores of this machine.
    """
    if find_spec("ray") is None or find_spec("pyarrow") is None:
        raise lacking_extra("ray", "`batch`")
    for name, value in (("cpus", cpus), ("part_bytes", part_bytes)):
        if value is not None and value < 1:
            raise InvalidInputError(f"{name} must be at least 1")
    from tracekeep.batch.cluster import Cluster
    from tracekeep.batch.driver import drive
    from tracekeep.batch.job import Job, recipe
    from tracekeep.export.parquet.columns import Content
    from tracekeep.export.parquet.location import Location
    from tracekeep.sync.report import Tracker

    content = Content(text, masked or not text)
    job = Job(Location(input), Location(output), content, recipe(content))
    with Cluster(address, cpus) as cluster:
        return drive(job, cluster, part_bytes, Tracker(progress))
