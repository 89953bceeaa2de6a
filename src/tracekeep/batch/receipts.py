"""What a finished part leaves in the output, so that no later run does it again."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import Struct

from tracekeep.export.parquet.dataset import REQUESTS_AT_ONCE
from tracekeep.export.parquet.location import Location
from tracekeep.export.parquet.writer import PRIVATE, DataFile

_FOLDER = f"{PRIVATE}/parts"


class Group(Struct, array_like=True):
    # Their digests.
    files: list[bytes] = []
    # Hashes of the keys by which another file could change its rows.
    links: list[int] = []
    session_ids: list[int] = []
    source_ids: list[int] = []
    # Whether a file of it could not be read.
    failed: bool = False


class Receipt(Struct):
    recipe: str
    first_id: int
    ids: int
    groups: list[Group]
    files: list[DataFile]


class Receipts:
    """Only the driver writes them, so a worker that outlives its task changes nothing."""

    def __init__(self, output: Location) -> None:
        self._output = output
        output.make_folder(_FOLDER)

    def newest_first(self) -> Iterator[tuple[int, Receipt | None]]:
        """Each part's first id, and its receipt unless that is damaged."""
        names = filter(str.isdecimal, self._output.sizes(_FOLDER))
        ids = sorted(map(int, names), reverse=True)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            for start in range(0, len(ids), REQUESTS_AT_ONCE):
                some = ids[start : start + REQUESTS_AT_ONCE]
                yield from zip(some, pool.map(self.read, some), strict=True)

    def read(self, first_id: int) -> Receipt | None:
        try:
            written = self._output.read(f"{_FOLDER}/{first_id}") or b""
            return msgspec.msgpack.decode(written, type=Receipt)
        except msgspec.DecodeError:
            return None

    def write(self, receipt: Receipt) -> None:
        self._output.write(f"{_FOLDER}/{receipt.first_id}", msgspec.msgpack.encode(receipt))

    def delete(self, first_id: int) -> None:
        self._output.delete(f"{_FOLDER}/{first_id}")
