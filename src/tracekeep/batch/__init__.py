"""Indexing more traces than one machine holds, on Ray, into Parquet.

The files are cut into *parts*, and a worker syncs each part by itself. A *group* is a set of files
whose rows depend on one another and on no other file: those of a Session, its copies, its forks and
its subagents. Groups that prove to be related across parts are indexed again, together, and their
first rows are dropped. The same step redoes the groups whose files have changed.
"""

from importlib.util import find_spec

from tracekeep.batch.report import BatchReport
from tracekeep.errors import InvalidInputError, lacking_extra
from tracekeep.folder import PRICES_FILE, StrPath, data_folder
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
    data: StrPath | None = None,
    progress: Progress | None = None,
) -> BatchReport:
    """Make `output` hold the relations of the traces under `input`, redoing only what it lacks.

    Both are folders or URIs of pyarrow's filesystems. The work runs on the Ray that this process is
    connected to, else at `address` or `RAY_ADDRESS`, else on `cpus` cores of this machine. Of the
    data folder, `data`, only `prices.toml` is read.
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
    from tracekeep.index.pricing.own import read_own_prices
    from tracekeep.sync.report import Tracker

    content = Content(text, masked or not text)
    folder = data_folder(data)
    prices = (folder / PRICES_FILE).read_bytes() if read_own_prices(folder).entries else b""
    job = Job(Location(input), Location(output), content, prices, recipe(content, prices))
    with Cluster(address, cpus) as cluster:
        return drive(job, cluster, part_bytes, Tracker(progress))
