"""The public relations as Parquet, a folder each. `export` and `batch` both write through this."""

from importlib.util import find_spec

from tracekeep.errors import lacking_extra

if find_spec("pyarrow") is None:
    raise lacking_extra("parquet", "Parquet")
