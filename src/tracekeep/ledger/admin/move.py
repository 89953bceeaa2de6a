"""Moving a data folder's ledger to PostgreSQL, so that at no moment two copies can sign."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.folder import LEDGER_FILE, LEDGER_URL_FILE, StrPath
from tracekeep.ledger.anchors.targets import adopt_targets, read_targets
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.records.limits import MIB
from tracekeep.ledger.signing import keyfile
from tracekeep.ledger.signing.key_texts import read_lines
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.storage import location
from tracekeep.ledger.storage.sqlite_store import MOVED, SqliteStore
from tracekeep.ledger.storage.store import COLUMNS, LEDGER_ID, AgentRow, Transaction, View


def move(folder: Path, key_file: StrPath | None, url: str) -> int:
    """Each step may be cut short and done again.

    1. With both stores locked, copy every row and read it back. Nothing is committed.
    2. Freeze the old store, naming the one database that may take its place.
    3. Commit the copy.
    4. Hand over the key, and point the folder at the database.
    """
    old_key = location.key_file(folder, key_file, shared=False)
    new_key = location.key_file(folder, key_file, shared=True)
    source = SqliteStore(folder / LEDGER_FILE, even_if_moved=True)
    with closing(source), closing(location.open_postgres(url)) as target:
        with source.reading() as view:
            if not (view.keys() or view.owners()):
                raise NotFoundError(
                    f"{folder} has no ledger to move; `tracekeep ledger attach` gives it a "
                    "database's"
                )
        with target.writing() as new, source.writing() as old:
            identity, moved_to = new.setting(LEDGER_ID), old.setting(MOVED)
            if moved_to not in (None, identity):
                raise InvalidInputError(
                    f"{source.path} was moved to another database than {target.name}. Two copies "
                    "would sign two histories; take it on from there with pg_dump."
                )
            if not (moved_to and new.setting(MOVED)):
                if not new.is_unused() or location.is_attached(folder):
                    raise InvalidInputError(
                        f"{target.name} holds another ledger, and signed logs cannot be merged"
                    )
                # The new store would refuse as well, but only once there is no way back.
                Log(source, old_key, folder).refuse_if_behind(old)
                old.put_setting(MOVED, identity)
                waiting = read_targets(new)
                new.clear()
                _copy(old, new)
                adopt_targets(new, waiting)
                new.resume_numbering()
            keys, records = old.keys(), old.entry_count()
    _hand_over(old_key, new_key, keys)
    _point(folder, url, identity, has_sealed=True)
    return records


def attach(folder: Path, url: str) -> int:
    """Refuse whatever would leave records of the folder, such as its seals, behind."""
    own = SqliteStore(folder / LEDGER_FILE, even_if_moved=True)
    with closing(own), closing(location.open_postgres(url)) as target:
        with target.reading() as view:
            identity, records = view.setting(LEDGER_ID), view.entry_count()
            if not _is_same_database(folder, identity):
                raise InvalidInputError(
                    f"{folder} has its seals in another ledger than the one at {target.name}. To "
                    f"leave them there, first delete {folder / LEDGER_URL_FILE}."
                )
        has_sealed = False
        if own.exists:
            # The database is read last, so that it has all that a move in hand has frozen.
            with own.writing() as old:
                has_sealed = bool(old.owners())
                with target.reading() as view:
                    is_stranded = has_sealed and not _has_arrived(old, view)
                if is_stranded:
                    raise InvalidInputError(
                        f"{own.path} has been moved, but not to {target.name}. If the move was cut "
                        "short, run it again."
                        if old.setting(MOVED)
                        else f"{folder} has a ledger of its own. `tracekeep ledger move` takes it "
                        "to an empty database; to use both, attach another data folder."
                    )
                if not (has_sealed or old.setting(MOVED)) and (waiting := read_targets(old)):
                    with target.writing() as new:
                        adopt_targets(new, waiting)
                old.put_setting(MOVED, identity)  # Stops a process that has it open.
    _point(folder, url, identity, has_sealed=has_sealed)
    return records


def _is_same_database(folder: Path, identity: bytes | None) -> bool:
    path = folder / location.ID_FILE_NAME
    known = location.is_attached(folder) and path.exists()
    return not known or read_lines(path) == [(identity or b"").hex()]


def _has_arrived(old: View, new: View) -> bool:
    """Whether the database holds all of a ledger: one that was moved there, or a backup of it."""
    keys = old.keys()
    if not keys:
        return bool(new.setting(MOVED)) and old.setting(MOVED) == new.setting(LEDGER_ID)
    return keys == new.keys()[: len(keys)] and all(_has_trace(old, new, a) for a in old.agents())


def _has_trace(old: View, new: View, agent: AgentRow) -> bool:
    there, last = new.agent_with_id(agent.agent_id), old.checkpoint(agent.number)
    if not (there and last):
        return bool(there)
    same_size = new.checkpoint(there.number, last[0])
    return same_size is not None and (
        Checkpoint.parse(same_size[1]).text == Checkpoint.parse(last[1]).text
    )


def _point(folder: Path, url: str, identity: bytes | None, *, has_sealed: bool) -> None:
    location.settle_seals_agent(folder, has_sealed=has_sealed)
    location.write_line(folder / location.ID_FILE_NAME, (identity or b"").hex())
    location.write_line(folder / LEDGER_URL_FILE, url)


def _copy(old: Transaction, new: Transaction) -> None:
    for table in COLUMNS:
        held = _fingerprint(new, table)
        for rows in _portions(old.all_rows(table)):
            new.add_rows(table, rows)
        if _fingerprint(new, table) - held != _fingerprint(old, table):
            raise StoreError(f"the copy of the table {table} differs, so nothing was moved")


def _portions(rows: Iterable[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    """libpq would buffer, without limit, whatever the database has not yet taken."""
    portion, size = [], 0
    for row in rows:
        portion.append(row)
        size += sum(len(value) if isinstance(value, bytes | str) else 8 for value in row)
        if size > 8 * MIB:
            yield portion
            portion, size = [], 0
    yield portion


def _fingerprint(tables: Transaction, table: str) -> int:
    """A checksum that ignores the order of rows. It is valid within one process."""
    return sum(map(hash, tables.all_rows(table)))


def _hand_over(old_file: Path, new_file: Path, keys: list[str]) -> None:
    """Leave the key where no new embedded ledger would take it up."""
    signers = keyfile.load_signers(old_file)
    for signer in signers:
        if str(signer.verifier) in keys:
            keyfile.add_signer(new_file, signer, shared=True)
    if old_file != new_file and signers:
        if others := [signer for signer in signers if str(signer.verifier) not in keys]:
            keyfile.save_signers(old_file, others)
        else:
            old_file.unlink()
