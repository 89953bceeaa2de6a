"""An output folder: which of its files are ours, and how a new result replaces the last.

Files are written to a staging folder under names that are never used twice. Publishing takes the
old files away before it moves the new ones in, so that no row is ever there twice.
"""

import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
from msgspec import Struct

from tracekeep.errors import BusyError, InvalidInputError
from tracekeep.export.parquet.columns import Content, schemas
from tracekeep.export.parquet.location import Location
from tracekeep.export.parquet.writer import PRIVATE, STAGING, DataFile, RelationWriter, is_ours

_CLAIM = f"{PRIVATE}/claim.json"
_MANIFEST = f"{PRIVATE}/manifest.json"
_FORMAT = 1
# An object store takes tens of milliseconds to answer each request.
REQUESTS_AT_ONCE = 16


class _Claim(Struct):
    command: str
    # Stands for where the rows come from, and names no path.
    origin: str
    run: str


class Dataset:
    """One run's hold on the folder. A later run takes it over, and this one then cannot publish."""

    def __init__(self, location: Location, content: Content, command: str, origin: str):
        self.location, self.content = location, content
        self._claim = _Claim(command, origin, secrets.token_hex(8))
        earlier = self._current_claim()
        if earlier and (earlier.command, earlier.origin) != (command, origin):
            other = "of another data folder" if command == "export" else "of another input"
            whose = other if earlier.command == command else "and not this command's"
            raise InvalidInputError(
                f"{location} holds the result of a `tracekeep {earlier.command}` {whose}. "
                "Choose another folder, or delete that one."
            )
        if not (earlier or location.exists(PRIVATE)) and self.present():
            raise InvalidInputError(
                f"{location} holds Parquet files that were copied from other results, and that a "
                "new result would replace. Choose another folder, or delete them."
            )
        location.make_folder(STAGING)
        location.write(_CLAIM, msgspec.json.encode(self._claim))

    def _current_claim(self) -> _Claim | None:
        written = self.location.read(_CLAIM)
        try:
            return None if written is None else msgspec.json.decode(written, type=_Claim)
        except msgspec.DecodeError as error:
            raise InvalidInputError(
                f"{self.location}/{_CLAIM} is damaged ({error}). Delete it and try again."
            ) from error

    def check_hold(self) -> None:
        if self._current_claim() != self._claim:
            raise BusyError(f"a later run has taken {self.location} over")

    def present(self) -> dict[str, int]:
        """The size of each of our files, staged or published, by its name below the location."""
        return {
            f"{folder}/{name}": size
            for folder in (STAGING, *schemas(True))
            for name, size in self.location.sizes(folder).items()
            if is_ours(name)
        }

    def publish(self, files: list[DataFile]) -> list[DataFile]:
        """Make these the folder's only files of ours, with an empty one for an empty relation."""
        self.check_hold()
        location, relations = self.location, schemas(self.content.text)
        files = list(files)
        for relation in relations.keys() - {file.relation for file in files}:
            files.append(RelationWriter(location, relation, relations[relation]).empty_file())
        present = self.present()
        arriving = [file for file in files if present.get(file.published) != file.size]
        kept = {file.published for file in files} | {file.staged for file in arriving}
        location.delete(_MANIFEST)
        _all(partial(location.delete, name) for name in present.keys() - kept)
        for relation in relations:
            location.make_folder(relation)
        _all(partial(location.move, file.staged, file.published) for file in arriving)
        files.sort()
        listed = [{"path": f.published, "rows": f.rows, "size": f.size} for f in files]
        manifest = {"format": _FORMAT, **self.content._asdict(), "files": listed}
        location.write(_MANIFEST, msgspec.json.encode(manifest))
        return files

    def discard_staged(self) -> None:
        if self._current_claim() == self._claim:
            for name in self.location.sizes(STAGING):
                self.location.delete(f"{STAGING}/{name}")


def is_claimed(location: Location) -> bool:
    return location.exists(_CLAIM)


def count_rows(files: Iterable[DataFile]) -> dict[str, int]:
    rows = dict.fromkeys(schemas(True), 0)
    for file in files:
        rows[file.relation] += file.rows
    return rows


def _all(requests: Iterable[Callable[[], None]]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(lambda request: request(), requests))
