"""A file's signature, which changes whenever the file does, and those that the archive noted.

Every question reads this module to see whether a sync is due, so it imports little.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import apsw

from tracekeep.database import open_store, store_errors
from tracekeep.evidence.schema import FORMAT
from tracekeep.folder import EVIDENCE_FILE

# Raise it when more tables are captured, so that databases that have not changed are read again.
_TABLES_EDITION = 2
# A whole file's signature begins with its size.
_OF_A_FILE = "signature GLOB '[0-9]*'"
_OF_A_DATABASE = "signature GLOB '* * * * *'"
_TIME = "CAST(substr(signature, instr(signature, ' ')) AS INTEGER)"
_IS_LINES = "substr(path, -6) = CAST('.jsonl' AS BLOB)"
_HASH = ord("#")


class FileState(NamedTuple):
    """What a signature holds."""

    size: int
    modified_ns: int
    # Unlike the other time, it cannot be set back.
    changed_ns: int
    inode: int

    @classmethod
    def of(cls, signature: str) -> "FileState":
        return cls(*map(int, signature.split()[:4]))


def signature(stat: os.stat_result) -> str:
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


def database_signature(path: str) -> str:
    """The same for an SQLite database, whose latest rows may be in its write-ahead log alone."""
    try:
        log = os.stat(f"{path}-wal")
    except FileNotFoundError:
        return f"{signature(os.stat(path))} {_TABLES_EDITION}"
    return f"{signature(os.stat(path))} {log.st_size} {log.st_mtime_ns} {_TABLES_EDITION}"


def modified_at(path: str | bytes) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def is_absent(path: str | bytes) -> bool:
    """A file that cannot be looked at may still be there."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


class KnownFiles:
    """What the archive knows of this machine's files. Paths are as stored, and so redacted."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self.revision, self.incomplete_before = db.execute(
            "SELECT revision, incomplete_before FROM store"
        ).get

    def roots(self) -> list[bytes]:
        return [path for (path,) in self._db.execute("SELECT path FROM roots")]

    def signatures(self) -> Iterator[tuple[bytes, str | None]]:
        return self._db.execute("SELECT path, signature FROM paths WHERE missing = 0")

    def vanished_sources(self) -> set[int]:
        """The Sources whose every file has gone since a sync last looked."""
        from tracekeep.evidence.redaction import resolve

        # A Session in a file of several has the path `FILE#KEY`, and goes with that file.
        rows = self._db.execute(
            f"""SELECT path, source_id, {_OF_A_FILE} OR signature IS NULL FROM paths
            WHERE missing = 0 ORDER BY path"""
        )
        absent: set[bytes] = set()
        there: dict[int, bool] = {}
        for path, source_id, is_file in rows:
            if is_file and is_absent(resolve(os.fsdecode(path))):
                absent.add(path)
            ends = [len(path)] if is_file else [at for at, byte in enumerate(path) if byte == _HASH]
            if source_id is not None:
                is_there = absent.isdisjoint(path[:end] for end in ends)
                there[source_id] = is_there or there.get(source_id, False)
        return {source_id for source_id, is_there in there.items() if not is_there}

    def sizes_and_times(self, latest: int | None = None) -> Iterator[tuple[bytes, int, int, bool]]:
        """Each file's path, size, time and whether it is JSONL, the newest first.

        With `latest`, only so many of those that were changed last, and the databases.
        Files that are only kept are not among them, since they change no answer.
        SQLite takes the signatures apart, because `FileState` would slow every question.
        """
        present, chosen = f"missing = 0 AND {_OF_A_FILE}", "1"
        if latest is not None:
            # A database's own time says nothing of its log.
            chosen = f"""rowid IN (SELECT rowid FROM paths WHERE {present}
                ORDER BY {_TIME} DESC LIMIT {latest}) OR NOT {_IS_LINES} AND {_OF_A_DATABASE}"""
        return self._db.execute(
            f"""SELECT path, CAST(signature AS INTEGER), {_TIME}, {_IS_LINES}
            FROM paths WHERE ({chosen}) AND {present}
                AND NOT EXISTS (SELECT 1 FROM sources AS s
                    WHERE s.source_id = paths.source_id AND kind = 'kept')
            ORDER BY rowid DESC"""
        )


@contextmanager
def known_files(folder: Path) -> Iterator[KnownFiles]:
    path = folder / EVIDENCE_FILE
    with store_errors(path), closing(open_store(path, FORMAT, write=False)) as db, db:
        yield KnownFiles(db)
