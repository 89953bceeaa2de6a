"""A proof's content, set aside for the later records that cite it too."""

from tempfile import SpooledTemporaryFile

from tracekeep.errors import StoreError
from tracekeep.ledger.records.limits import MIB


class Spool:
    """Past a few megabytes it moves to a temporary file that has no name."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(8 * MIB)  # noqa: SIM115
        self._extents: dict[str, tuple[int, int]] = {}
        self._size = 0
        self._latest = ("", b"")  # Most content is asked for once, just after it came.

    def put(self, sha256: str, data: bytes) -> None:
        try:
            self._file.seek(self._size)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise StoreError(f"cannot write a temporary file: {error.strerror}") from error
        self._extents[sha256] = (self._size, len(data))
        self._size += len(data)
        self._latest = sha256, data

    def get(self, sha256: str) -> bytes | None:
        if sha256 == self._latest[0]:
            return self._latest[1]
        if (extent := self._extents.get(sha256)) is None:
            return None
        self._file.seek(extent[0])
        return self._file.read(extent[1])

    def close(self) -> None:
        self._file.close()
