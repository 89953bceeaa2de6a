"""Reaching the database: its URL, a session's settings, the schema's version, and its errors."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from importlib.resources import files
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg.types.array import ListBinaryDumper
from psycopg.types.numeric import Int8BinaryDumper
from psycopg.types.string import BytesBinaryDumper

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.ledger.errors import InterruptedStoreError, SilentStoreError, not_unicode
from tracekeep.ledger.storage.postgres.watched import Silence, WatchedConnection
from tracekeep.ledger.storage.store import LEDGER_ID

Connection = WatchedConnection

VERSION = 1
WAIT_SECONDS = 60
# A database that was found silent is not tried for this long, or all who queue would wait in turn.
RETRY_AFTER_SECONDS = 5
# The first half of the keys of our advisory locks, and the second halves.
LOCKS = int.from_bytes(b"TKLG")
WRITERS, CREATING = 0, 1

_warn_once = cache(logging.getLogger("tracekeep.ledger").warning)
# For each silent database: when to try it again, and the error until then.
_silent: dict[str, tuple[float, str]] = {}

# A host that has vanished is given up on in about half a minute. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": "10",
    "fallback_application_name": "tracekeep",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
# An ack is a promise, so no commit is asynchronous, whatever the database's own setting. Every
# statement has its index; a plan that was made while a table was empty must not pass that by.
_SESSION = f"""
    SET search_path = tracekeep;
    SET lock_timeout = '{WAIT_SECONDS}s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)"""
_FACTS = """
    SELECT current_setting('server_encoding'), current_setting('fsync'), EXISTS (
        SELECT FROM pg_tables WHERE schemaname = 'tracekeep' AND tablename = 'format'
    ), EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tracekeep')"""
_IS_IDLE = "SELECT FROM pg_stat_activity WHERE pid = $1 AND state LIKE 'idle%'"
_ESCAPES = "in a name or password, write @ as %40, / as %2F, ? as %3F, % as %25 and a space as %20"
_TEXT = psycopg.postgres.types["text"].oid


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold NUL. The escape keeps both equality and order."""

    format, oid = Format.BINARY, _TEXT

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return bytes(data).replace(b"\1\1", b"\0").replace(b"\1\2", b"\1").decode()


@cache
def _adapters() -> AdaptersMap:
    adapters = AdaptersMap(psycopg.adapters)
    adapters.register_loader(_TEXT, _TextLoader)
    adapters.register_dumper(str, _TextDumper)
    adapters.register_dumper(list, ListBinaryDumper)  # Or its texts would not be escaped.
    adapters.register_dumper(int, Int8BinaryDumper)  # One prepared statement for every size.
    adapters.register_dumper(bytes, BytesBinaryDumper)  # COPY would pick one that is not in C.
    return adapters


class Database:
    """`name` is for messages. The password goes to libpq and nowhere else."""

    def __init__(self, url: str) -> None:
        given = _parse(url.strip())
        self._parameters = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        if "connect_timeout" not in given and os.environ.get("PGCONNECT_TIMEOUT"):
            del self._parameters["connect_timeout"]
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def connect(self) -> Connection:
        """Open a session, first creating the ledger's tables if the database has none."""
        self.refuse_if_silent()
        with self.errors():
            try:
                connection = self._open()
            except errors.ConnectionTimeout:
                self._note_silence("it has not answered a new connection in time")
                raise
            try:
                connection.on_silence = self._note_silence
                connection.execute(_SESSION)
                # Behind a pooler, libpq's own figure is not the server's.
                [(process,)] = connection.execute("SELECT pg_backend_pid()")
                info = connection.info
                server = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
                connection.is_at_work = partial(self._is_at_work, server, process)
                self._check(connection)
            except BaseException:
                connection.close()
                raise
        return connection

    def refuse_if_silent(self) -> None:
        if error := self._silence():
            raise error

    def _open(self, **changes: Any) -> Connection:
        return Connection.connect(
            **self._parameters | changes,
            autocommit=True,
            context=_adapters(),
            cursor_factory=psycopg.RawCursor,
        )

    def _is_at_work(self, server: dict[str, Any], process: int) -> bool:
        try:
            with closing(self._open(**server)) as other:
                return not other.execute(_IS_IDLE, [process]).rowcount
        except (errors.ConnectionTimeout, Silence):
            return False
        except psycopg.Error:  # A refusal, as for too many connections, is a sign of life.
            return True

    def _note_silence(self, reason: object) -> None:
        _silent[self.name] = time.monotonic() + RETRY_AFTER_SECONDS, str(reason)

    def _silence(self) -> SilentStoreError | None:
        until, reason = _silent.get(self.name, (0, ""))
        if time.monotonic() >= until:
            return None
        return SilentStoreError(f"{self.name}: {reason}. It may be frozen, or out of reach.")

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeEncodeError as error:
            raise not_unicode(error) from None
        except psycopg.Error as error:
            raise self._translated(error) from None  # The cause may quote a row, or a note.

    def _translated(self, error: psycopg.Error) -> StoreError:
        said = error.diag.message_primary or " ".join(str(error).split())
        message = f"{self.name}: {said}"
        if isinstance(error, errors.InsufficientPrivilege):
            return StoreError(
                f"{message}. Creating or moving a ledger, erasing and rotating the log's key "
                "need the role that owns the ledger's tables; docs/postgres.md has the grants."
            )
        state = error.sqlstate or ""
        if not state and (silence := self._silence()):
            return silence
        # A lost connection, a shutdown, or a race with a transaction on another agent.
        passing = state.startswith(("08", "57P", "40", "23505", "25P03", "53300")) or (
            not state and isinstance(error, psycopg.OperationalError) and not _is_refusal(said)
        )
        return InterruptedStoreError(message) if passing else StoreError(message)

    def _check(self, connection: Connection) -> None:
        encoding, fsync, created, _ = connection.execute(_FACTS, binary=True).fetchall()[0]
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"{self.name} has the encoding {encoding}; a ledger needs UTF8")
        if fsync == "off":
            _warn_once("%s runs with fsync off: a power cut can lose acked records", self.name)
        if not created:
            _create(connection)
        version = connection.execute("SELECT version FROM tracekeep.format").fetchall()[0][0]
        if version > VERSION:
            raise StoreError(
                f"{self.name} has format {version}, from a newer release; this one reads up to "
                f"format {VERSION}. Upgrade tracekeep."
            )


def _create(connection: Connection) -> None:
    with connection.transaction():
        connection.execute(f"SELECT pg_advisory_xact_lock({LOCKS}, {CREATING})")
        _, _, created, has_schema = connection.execute(_FACTS).fetchall()[0]
        if not has_schema:
            connection.execute("CREATE SCHEMA tracekeep")
        if not created:
            connection.execute(files(__package__).joinpath("schema.sql").read_bytes())
            connection.execute("INSERT INTO format VALUES ($1)", [VERSION])
            connection.execute("INSERT INTO settings VALUES ($1, $2)", [LEDGER_ID, os.urandom(16)])


def _parse(text: str) -> dict[str, Any]:
    scheme, _, rest = text.partition(":")
    if is_url := scheme.isalpha():
        text = f"{scheme.lower()}:{rest}"
        # libpq would take the rest of such a password for a host or a database, and quote it.
        if re.match(r"//[^/?@]*[/?@].*@", rest, re.DOTALL):
            raise InvalidInputError(f"the database's URL is ambiguous: {_ESCAPES}")
    try:
        given = conninfo_to_dict(text)
    except (psycopg.Error, UnicodeError):
        given = None  # libpq's message quotes the URL.
    if given is None or not re.fullmatch("[0-9,]*", str(given.get("port", ""))):
        raise InvalidInputError(
            "the database's URL cannot be read: expected postgresql://USER:PASSWORD@HOST:PORT/"
            f"DATABASE with libpq's parameters; {_ESCAPES}"
            if is_url
            else "the database's settings cannot be read: expected libpq's, in lower case, such as "
            "host=HOST dbname=DATABASE password='with spaces'"
        )
    return given


def _is_refusal(said: str) -> bool:
    """libpq gives no code for a failed login, which trying again does not mend."""
    return any(words in said for words in ("password", "does not exist", "pg_hba.conf"))
