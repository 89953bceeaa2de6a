"""A folder on a disk or in an object store."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.export.uris import is_uri, without_key
from tracekeep.folder import StrPath


class Location:
    """Names below it have `/` between their parts."""

    def __init__(self, given: StrPath) -> None:
        given = os.fspath(given)
        shown = without_key(given) if (uri := is_uri(given)) else repr(given)
        try:
            if uri:
                self.filesystem, root = fs.FileSystem.from_uri(given)
            else:
                self.filesystem, root = fs.LocalFileSystem(), os.path.expanduser(given)
            root.encode()
        except UnicodeError:
            raise InvalidInputError(f"the path {shown} is not UTF-8") from None
        except (ValueError, OSError, pa.ArrowException) as error:
            # pyarrow's message repeats the URI.
            raise InvalidInputError(
                f"cannot use {shown}: {str(error).replace(given, shown)}"
            ) from None
        self.is_local = isinstance(self.filesystem, fs.LocalFileSystem)
        self.root: str = Path(root).resolve().as_posix() if self.is_local else root.rstrip("/")
        # What a URI says before the path, without its credentials and options.
        self.scheme = "" if self.is_local else f"{urlsplit(given).scheme}://"
        self._given = self.root if self.is_local else given

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self._given,)  # Each machine finds its own credentials.

    def __str__(self) -> str:
        return self.scheme + self.root

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}" if name else self.root

    def uri(self, name: str) -> str:
        """As it may be shown."""
        return self.scheme + self.path(name)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use {self}: {error}") from error

    def make_folder(self, name: str) -> None:
        if self.is_local:  # An object store has no folders, and would keep a stand-in.
            os.makedirs(self.root, 0o700, exist_ok=True)
            os.makedirs(self.path(name), exist_ok=True)

    def sizes(self, folder: str) -> dict[str, int]:
        """Of the files in a folder, by their own names."""
        found = self.filesystem.get_file_info(
            fs.FileSelector(self.path(folder), allow_not_found=True)
        )
        return {each.base_name: each.size for each in found if each.is_file}

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound)

    def read(self, name: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(self.path(name), compression=None) as stream:
                return bytes(stream.read())
        except FileNotFoundError:
            return None

    def create(self, name: str) -> pa.NativeFile:
        """A new file, which on a disk only its owner can read."""
        if self.is_local:
            os.close(os.open(self.path(name), os.O_CREAT | os.O_WRONLY, 0o600))
        return self.filesystem.open_output_stream(self.path(name), compression=None)

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all, as an object does by itself."""
        partial = f"{name}.{secrets.token_hex(4)}.partial" if self.is_local else name
        with self.create(partial) as stream:
            stream.write(data)
        if partial != name:
            self.move(partial, name)

    def move(self, name: str, to: str) -> None:
        self.filesystem.move(self.path(name), self.path(to))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))
