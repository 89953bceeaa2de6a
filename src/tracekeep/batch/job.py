"""What the driver and the workers must agree on."""

from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from tracekeep.errors import InvalidInputError
from tracekeep.export.parquet.columns import Content, schemas
from tracekeep.export.parquet.dataset import is_claimed
from tracekeep.export.parquet.location import Location
from tracekeep.index.schema import VERSION
from tracekeep.runtimes.registry import runtimes

_LIBRARIES = ("tracekeep", "genai-prices", "kingfisher-secret-scanner")


class Job(NamedTuple):
    input: Location
    output: Location
    content: Content
    # The user's own `prices.toml`. Empty if there is none.
    prices: bytes
    recipe: str


class InputFile(NamedTuple):
    # Below the input.
    name: str
    size: int
    # Changes whenever the file does.
    signature: str

    @property
    def digest(self) -> bytes:
        """Stands for the file in the output, which must name no path if it has no text."""
        return xxh3_128_digest(f"{self.name}\0{self.signature}".encode())


class Part(NamedTuple):
    # Its Sessions and Sources are numbered from here, and there are at most `ids` of each.
    first_id: int
    ids: int
    # The files of one bundle are known to be related.
    bundles: list[list[InputFile]]

    @property
    def files(self) -> list[InputFile]:
        return [file for bundle in self.bundles for file in bundle]


@cache
def recipe(content: Content, prices: bytes) -> str:
    """Changes with anything that could make other rows of the same files."""
    readers = sorted((name, runtime.version) for name, runtime in runtimes().items())
    columns = [(name, schema.names) for name, schema in schemas(content.text).items()]
    return xxh3_64_hexdigest(
        repr((content, prices, VERSION, readers, columns, *map(version, _LIBRARIES))).encode()
    )


def check_worker(job: Job, _task: object = None) -> None:
    """Refuse to work on a machine that would make other rows, or put them elsewhere."""
    if recipe(job.content, job.prices) != job.recipe:
        raise InvalidInputError(
            f"a worker has other versions of {', '.join(_LIBRARIES)} or a runtime's plug-in"
        )
    with job.output.errors():
        if not is_claimed(job.output):
            raise InvalidInputError(_UNSEEN.format(job.output))
    if job.input.is_local and not job.input.exists(""):
        raise InvalidInputError(_UNSEEN.format(job.input))


_UNSEEN = "a worker does not see {}. On a cluster, use a shared folder or an object store."
