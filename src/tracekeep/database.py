"""Opening the stores: one place for durability, versions, checksums and SQLite's errors."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import reduce
from operator import iadd
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from tracekeep.errors import BusyError, DamagedError, MissingStoreError, StoreError

BUSY_TIMEOUT_MS = 60_000
# SQLite keeps a checksum in each page of a file that reserves this many bytes of it.
CHECKSUM_BYTES = 8
_ROWS_AT_ONCE = (64, 8, 1)

# Faults of the file or the disk, as opposed to faults of a statement.
_DISK_FAULTS = {
    apsw.BusyError: "another process has kept it locked for too long",
    apsw.CantOpenError: "it cannot be opened",
    apsw.FullError: "the disk is full",
    apsw.IOError: "reading or writing it failed; the disk may be full or faulty",
    apsw.PermissionsError: "permission is denied",
    apsw.ReadOnlyError: "it is read-only",
}


def _load_checksums() -> None:
    # By its path, since importing `apsw.sqlite_extra` takes a fifth of a command's time.
    extension = Path(apsw.__file__).parent / "sqlite_extra_binaries" / "cksumvfs"
    with closing(apsw.Connection(":memory:")) as db:
        db.enable_load_extension(True)
        try:
            db.load_extension(str(extension))
        except apsw.ExtensionLoadingError as error:
            raise StoreError(
                "this build of apsw lacks SQLite's extension `cksumvfs`, by which the stores are "
                "checked. Install apsw from one of its own wheels."
            ) from error


def _keep_statement_journals_in_memory() -> None:
    """A statement journals the pages that it changes, and SQLite writes any beyond 64 KB to a
    temporary file. It takes another limit only while nothing is using it."""
    if apsw.using_amalgamation and not apsw.connections():
        apsw.shutdown()
        # It moves what it holds in one write, and takes one of 128 KB or more for a full disk.
        apsw.config(apsw.SQLITE_CONFIG_STMTJRNL_SPILL, 127 << 10)
        apsw.initialize()


_keep_statement_journals_in_memory()
_load_checksums()


class Format(NamedTuple):
    """What a store's file must be."""

    file_name: str
    application_id: int
    version: int
    schema: str
    # Files beside the store which show that it once existed, and what to do if it then does not.
    signs_of_use: tuple[str, ...]
    if_missing: str
    page_size: int = 4096
    checksums: bool = False


def is_damage(error: BaseException) -> bool:
    """Whether the error says that some store's bytes are not what was written."""
    failed_checksum = getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_DATA
    return failed_checksum or isinstance(error, apsw.CorruptError | apsw.NotADBError)


def is_sound(db: apsw.Connection) -> bool:
    """Read every page, and compare each table with its indexes."""
    try:
        return bool(db.pragma("integrity_check", 1) == "ok")
    except (apsw.SQLError, UnicodeDecodeError):  # The schema's own text is damaged.
        return False
    except apsw.Error as error:
        if is_damage(error):
            return False
        raise


def is_damaged(path: Path) -> bool:
    with suppress(apsw.CantOpenError), closing(connect(path, write=False)) as db:
        return not is_sound(db)
    return False


@contextmanager
def store_errors(path: Path) -> Iterator[None]:
    """Turn a fault of the file or the disk into a `StoreError` that names `path`.

    SQLite does not say which file it found damaged, so damage is confirmed before it is named.
    """
    try:
        yield
    except (apsw.Error, UnicodeDecodeError) as error:
        cause = _DISK_FAULTS.get(type(error))  # type: ignore[arg-type]
        if cause is not None and not is_damage(error):
            if path.exists() and not os.access(path.parent, os.W_OK):
                cause += ". Its folder is read-only: work on a copy."
            raise StoreError(f"{path}: {cause}") from error
        if is_damaged(path):
            raise DamagedError(path, "one of its pages is not what was written") from error
        raise


@contextmanager
def transaction(connection: apsw.Connection) -> Iterator[None]:
    """Hold the write lock from the start, so that a read inside cannot go stale."""
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def commit_and_go_on(connection: apsw.Connection) -> None:
    """Commit part of a long job, and begin the next transaction."""
    connection.execute("COMMIT; BEGIN IMMEDIATE")
    # The next part is as large, and writing over the log costs less than growing it again.
    connection.pragma("journal_size_limit", 256 << 20)


@contextmanager
def snapshot(connection: apsw.Connection) -> Iterator[None]:
    """Read one state of the database, whatever is committed meanwhile."""
    with connection:
        yield


def insert_rows(
    connection: apsw.Connection,
    insert: str,
    rows: Sequence[Sequence[Any]],
    rest: str = "",
    then: str = "",
) -> None:
    """Insert many rows with each statement. `rest` is SQL for values that all rows end in, and
    `then` follows the rows."""
    if not rows:
        return
    values = f"({','.join('?' * len(rows[0]))}{rest})"
    done = 0
    for count in _ROWS_AT_ONCE:
        starts = range(done, len(rows) - count + 1, count)
        groups: Any = (reduce(iadd, rows[at : at + count], list[Any]()) for at in starts)
        connection.executemany(f"{insert} VALUES {','.join([values] * count)} {then}", groups)
        done += len(starts) * count


def connect(path: Path, *, write: bool) -> apsw.Connection:
    """Open a database. A writer creates the file, readable by its owner alone."""
    if write and not path.exists():
        try:
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(f"cannot create {path}: {error.strerror}") from error
    if not write and is_blank(path):
        # SQLite would assume its default page size, and fail the checksum of what is written later.
        raise apsw.CantOpenError(f"{path} is absent or empty")
    flags = apsw.SQLITE_OPEN_READWRITE if write else apsw.SQLITE_OPEN_READONLY
    connection = apsw.Connection(str(path), flags=flags)
    if write and connection.readonly("main"):  # SQLite falls back to that without a word.
        raise StoreError(f"{path} is read-only, and this changes it")
    connection.set_busy_timeout(BUSY_TIMEOUT_MS)
    connection.pragma("fullfsync", True)  # macOS flushes the drive's cache only on request.
    return connection


def use_wal(connection: apsw.Connection, page_size: int, *, checksums: bool = False) -> None:
    """Readers then see the last commit, and never wait for a writer.

    The page size and the checksums take effect only in a new file.
    """
    import ctypes

    # The log's files stay, empty: without them nothing can be read on a read-only disk.
    keep = ctypes.c_int(1)
    connection.file_control("main", apsw.SQLITE_FCNTL_PERSIST_WAL, ctypes.addressof(keep))
    connection.pragma("page_size", page_size)
    if checksums:
        connection.reserve_bytes(reserve=CHECKSUM_BYTES)
    connection.pragma("journal_size_limit", 4 << 20)
    deadline = time.monotonic() + BUSY_TIMEOUT_MS / 1000
    while True:
        try:
            connection.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:  # SQLite does not wait here when processes create a file together.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def rewrite(connection: apsw.Connection) -> None:
    """Write a store anew and empty its log, so that neither holds deleted bytes."""
    connection.execute("VACUUM")
    try:
        connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError as error:
        raise BusyError(
            f"a long query holds an old state of {connection.filename}, so erased bytes are still "
            "in that file. Run `tracekeep sync` when it has ended."
        ) from error


def store_files(path: Path) -> list[Path]:
    """A store's log and shared memory, and last the store."""
    return [path.with_name(path.name + suffix) for suffix in ("-wal", "-shm", "")]


def store_size(path: Path) -> int:
    return sum(file.stat().st_size for file in store_files(path) if file.exists())


def delete_store(path: Path) -> None:
    try:
        for file in store_files(path):
            file.unlink(missing_ok=True)
    except OSError as error:  # On Windows, while a server or an agent has it open.
        raise StoreError(f"cannot replace {path}: {error.strerror}") from error


def remove_logs(path: Path) -> None:
    for file in store_files(path)[:-1]:
        file.unlink(missing_ok=True)


def copy_as_it_is(path: Path, copy: Path) -> None:
    """A store and its log, byte for byte, also if SQLite cannot read them."""
    with open_file(path) as file, copy.open("wb") as out:
        copy.chmod(0o600)
        for offset in range(0, file.xFileSize(), 1 << 20):
            out.write(file.xRead(1 << 20, offset))
    if not is_blank(log := store_files(path)[0]):
        import shutil

        shutil.copy(log, store_files(copy)[0])


@contextmanager
def open_file(path: Path) -> Iterator[apsw.VFSFile]:
    """Through SQLite's own layer, since closing any other handle drops this process's locks."""
    flags = apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_READONLY
    file = apsw.VFSFile("win32" if os.name == "nt" else "unix", str(path), [flags, 0])
    try:
        yield file
    finally:
        file.xClose()


def is_blank(path: Path) -> bool:
    return not path.exists() or not path.stat().st_size


def open_store(path: Path, expected: Format, *, write: bool) -> apsw.Connection:
    """Open a store whose commits must be durable, creating it for a writer.

    A file of another kind or from a newer release is refused untouched, and so is a store that
    has gone. A reader of one that does not exist yet gets an empty one in memory. A reader of an
    earlier format sees today's tables.
    """
    # Looked for first: another process may create the store and its signs at any moment.
    existed = path.name == expected.file_name and any(
        os.path.exists(path.with_name(name)) for name in expected.signs_of_use
    )
    if is_blank(path):
        if existed:
            raise MissingStoreError(path, expected.if_missing)
        if not write:
            return empty_store(expected)
    with store_errors(path):
        connection = connect(path, write=write)
        version = _checked_version(connection, path, expected)
        if not version:
            if existed:
                raise MissingStoreError(path, expected.if_missing)
            if not write:
                return empty_store(expected)
        elif version < expected.version:
            if write:
                raise StoreError(f"{path} has an earlier format. Run `tracekeep sync` first.")
            _add_what_is_newer(connection, expected)
        if write:
            connection.pragma("synchronous", "full")
            use_wal(connection, expected.page_size, checksums=expected.checksums)
            if not version:
                _create(connection, expected)
        return connection


def _checked_version(connection: apsw.Connection, path: Path, expected: Format) -> int:
    # A newer release may check its pages otherwise, and must not be taken for damage to repair.
    checking = connection.pragma("checksum_verification")
    connection.pragma("checksum_verification", False)
    with connection:  # One snapshot: another process may be creating the store.
        version: int = connection.pragma("user_version")
        application_id = connection.pragma("application_id")
        is_ours = application_id == expected.application_id
        if is_ours and version > expected.version:
            raise StoreError(
                f"{path} has format {version}, from a newer release; this one reads up to format "
                f"{expected.version}. Upgrade tracekeep."
            )
        connection.pragma("checksum_verification", checking)
    connection.release_memory()  # So that the first page is read again, and checked.
    with connection:
        version = connection.pragma("user_version")
        is_ours = connection.pragma("application_id") == expected.application_id
        if connection.execute("SELECT count(*) FROM sqlite_schema").get and not is_ours:
            raise StoreError(f"{path} is not a store of tracekeep's")
    return version


def _create(connection: apsw.Connection, expected: Format) -> None:
    with transaction(connection):
        if not connection.pragma("user_version"):
            connection.execute(expected.schema)
            connection.pragma("application_id", expected.application_id)
            connection.pragma("user_version", expected.version)


def empty_store(expected: Format) -> apsw.Connection:
    connection = apsw.Connection(":memory:")
    connection.execute(expected.schema)
    return connection


def tables_of(db: apsw.Connection) -> list[str]:
    query = "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    return [name for (name,) in db.execute(query)]


def columns_of(db: apsw.Connection, table: str) -> list[str]:
    return [row[1] for row in db.execute(f"PRAGMA main.table_info({table})")]


def key_of(db: apsw.Connection, table: str) -> list[str]:
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in db.execute(query, (table,))]


def copy_rows(
    source: apsw.Connection, target: apsw.Connection, table: str, where: str = "1", *bindings: int
) -> None:
    """Leave out the rows whose keys the target has already. If it was empty, none may conflict."""
    has_rows = target.execute(f"SELECT EXISTS (SELECT 1 FROM {table})").get
    conflict = "ON CONFLICT DO NOTHING" if has_rows else ""
    columns = columns_of(target, table)
    target.executemany(
        f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))}) {conflict}",
        source.execute(f"SELECT {', '.join(columns)} FROM {table} WHERE {where}", bindings),
    )


def _add_what_is_newer(connection: apsw.Connection, expected: Format) -> None:
    """Temporary views come before the file's tables. New tables are empty, new columns NULL."""
    with closing(empty_store(expected)) as current:
        for table in tables_of(current):
            held, wanted = columns_of(connection, table), columns_of(current, table)
            if held != wanted:
                columns = ", ".join(name if name in held else f"NULL AS {name}" for name in wanted)
                rows = f", rowid FROM main.{table}" if held else " WHERE 0"
                connection.execute(f"CREATE TEMP VIEW {table} AS SELECT {columns}{rows}")
