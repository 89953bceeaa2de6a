"""Whether a sync would find anything new, answered in a fraction of a sync's time.

Every known file is looked at, because any old Session may be resumed, unless a watcher vouches for
the old ones. New files are looked for only in folders whose times differ from those that the last
sync noted.
"""

import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

import apsw
import msgspec
from msgspec import Struct

from tracekeep import lock
from tracekeep.database import connect, is_blank
from tracekeep.errors import TracekeepError
from tracekeep.evidence.signatures import KnownFiles, is_absent, known_files, modified_at
from tracekeep.folder import BACKUP_STAMP, EVIDENCE_FILE, LEDGER_FILE, LEDGER_URL_FILE, data_folder
from tracekeep.sync.voucher import ALWAYS_LOOKED_AT, is_vouched_for

FOLDERS_STAMP = "folders.stamp"


class Freshness(Struct):
    # Whether the runtimes' files, the archive or the ledger hold history that the index lacks.
    behind: bool
    # Whether another process is at work on it, or is watching.
    syncing: bool
    # Sources that are not wholly indexed, as `status` explains.
    incomplete: int = 0
    # Whether a file was deleted since the last sync. Answers lack nothing, but call it present.
    deleted: bool = False


class _Note(Struct):
    # What decided the standard places.
    home: bytes
    variables: dict[str, bytes]
    times: dict[bytes, int | None] | None
    # By redacted path: the bytes of what was left out, and whether it is worth naming.
    left_out: dict[str, tuple[int, bool]] = {}


def follows(folder: Path) -> tuple[bool, bool]:
    """Whether a sync that nobody asked for may take in the standard places, and remembered ones.

    A backup, or a folder that was only given other traces, must not fill with this home's history.
    """
    if (folder / FOLDERS_STAMP).exists() or not (folder / EVIDENCE_FILE).exists():
        return True, True
    is_backup = (folder / BACKUP_STAMP).exists()
    return not is_backup and folder == data_folder(None), not is_backup


def note_folders(
    folder: Path,
    times: dict[str, int | None],
    left_out: dict[str, tuple[int, bool]],
    holds_secret: Callable[[bytes], bool],
) -> None:
    """Keep the times that roots and folders had before a sync took all that was in them."""
    encoded = {os.fsencode(path): at for path, at in times.items()}
    data = msgspec.msgpack.encode(_Note(_home(), _values(_variables()), encoded, left_out))
    if holds_secret(data):
        data = msgspec.msgpack.encode(_Note(b"", {}, None, left_out))
    with suppress(OSError):  # Without it the check is only slower.
        (folder / FOLDERS_STAMP).write_bytes(b"" if holds_secret(data) else data)


def note_absent(folder: Path, paths: list[str]) -> None:
    """Add files that no sync has looked for yet, so that any which exists is looked at."""
    note = _note(folder)
    times = dict.fromkeys(map(os.fsencode, paths)) | (note.times or {})
    if note.times is not None and times != note.times:
        note.times = times
        with suppress(OSError):
            (folder / FOLDERS_STAMP).write_bytes(msgspec.msgpack.encode(note))


def surroundings(variables: Iterable[str] | None = None) -> bytes:
    """A checksum of what decides the standard places. Naming the variables spares imports."""
    values = _values(_variables() if variables is None else variables)
    return b"%d" % zlib.crc32(msgspec.msgpack.encode([_home(), values], order="sorted"))


def _variables() -> list[str]:
    from tracekeep.runtimes.registry import runtimes

    return [name for runtime in runtimes().values() for name in runtime.variables()]


def _home() -> bytes:
    return os.fsencode(os.path.expanduser("~"))


def _values(names: Iterable[str]) -> dict[str, bytes]:
    return {name: os.fsencode(os.environ.get(name, "")) for name in names}


def _note(folder: Path) -> _Note:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode((folder / FOLDERS_STAMP).read_bytes(), type=_Note)
    return _Note(b"", {}, None)


def _current_times(note: _Note) -> dict[bytes, int | None] | None:
    is_current = note.home == _home() and note.variables == _values(note.variables)
    return note.times if is_current else None


def noted_left_out(folder: Path) -> dict[str, tuple[int, bool]]:
    return _note(folder).left_out


def read_freshness(folder: Path, index: apsw.Connection) -> Freshness:
    indexed_revision, readers, sequence, incomplete = index.execute(
        "SELECT finished, readers, sequence, (SELECT count(*) FROM _sources WHERE problem NOT NULL)"
        " FROM _progress, _ledger_progress"
    ).get
    gone: list[bytes] = []
    with known_files(folder) as known:
        behind = known.revision > indexed_revision or readers is None
        behind = behind or _has_news(known, folder, gone.append)
    # Asked in any case, so that the next sync knows of a ledger database that does not answer.
    behind |= _ledger_has_news(folder, sequence)
    locks = (lock.WRITER, lock.WATCHER)
    if known.incomplete_before:  # Whole Sources may be in neither the archive nor the index.
        from tracekeep.evidence.losses import has_set_aside

        incomplete += has_set_aside(folder)
    syncing = behind and any(lock.is_held(folder, name) for name in locks)
    return Freshness(behind, syncing, incomplete, bool(gone))


def _ledger_has_news(folder: Path, sequence: int) -> bool:
    """Asked directly: importing the ledger's package takes as long as a whole question."""
    if (folder / LEDGER_URL_FILE).exists():
        from tracekeep.ledger.storage import probe

        with suppress(TracekeepError):
            return probe.last_sequence(folder) != sequence
        return True  # The sync says what is wrong.
    path = folder / LEDGER_FILE
    with suppress(apsw.Error), closing(connect(path, write=False)) as db:
        return bool(db.execute("SELECT 1 FROM entries WHERE sequence > ? LIMIT 1", (sequence,)).get)
    return not is_blank(path)  # It cannot be read, which the sync reports.


def _has_news(known: KnownFiles, folder: Path, on_gone: Callable[[bytes], object]) -> bool:
    note = _note(folder)
    times = _current_times(note)
    remembered = known.roots()
    if times is None:
        standard, others = follows(folder)
        return others and _scan_finds_news(known, remembered, standard=standard)
    suspects = [path for path, at in times.items() if modified_at(path) != at]
    suspects += [path for path in remembered if path not in times]
    stat = os.stat

    def is_followed(path: bytes) -> bool:
        """Whether a sync looks there."""
        return os.path.dirname(path) in times or path in times

    latest = ALWAYS_LOOKED_AT if is_vouched_for(folder, surroundings(note.variables)) else None
    for path, size, at, is_lines in known.sizes_and_times(latest):
        try:
            now = stat(path)
        except OSError:
            if b"forgotten-" in path:  # Only a scan can find the file behind a redacted name.
                suspects.append(path)
            elif is_followed(path) and is_absent(path):
                on_gone(path)
            continue
        if now.st_mtime_ns != at or now.st_size != size:
            if is_followed(path):
                return True
        elif not is_lines and os.path.exists(path + b"-wal"):
            suspects.append(path)  # A database's latest rows are in its log.
    return bool(suspects) and _scan_finds_news(known, suspects, standard=False)


def _scan_finds_news(known: KnownFiles, paths: list[bytes], *, standard: bool) -> bool:
    from tracekeep.evidence.redaction import resolve
    from tracekeep.sync.discovery import Scan
    from tracekeep.sync.places import roots_of, standard_places

    places = standard_places()
    roots = roots_of(places) if standard else []
    noted = {resolve(os.fsdecode(path)): signature for path, signature in known.signatures()}
    found = Scan([*roots, *map(resolve, map(os.fsdecode, paths))], noted, places).files
    # A file that could not be read has no signature, and a sync has said so.
    return any(noted.get(path, "") not in (signature, None) for path, signature in found.items())
