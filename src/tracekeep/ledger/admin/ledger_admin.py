"""What only a ledger's operator can do: owners, keys, erasure, backup and moving."""

from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec import Struct

from tracekeep.database import is_sound, remove_logs
from tracekeep.drafts import replacing
from tracekeep.errors import DamagedError, InvalidInputError, StoreError
from tracekeep.folder import LEDGER_FILE, StrPath, create_folder, data_folder
from tracekeep.ledger.accounts.owners import Owners
from tracekeep.ledger.admin import erasure, move
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.signing import keyfile
from tracekeep.ledger.signing.merkle import HASH_BYTES, Frontier, leaf_hash
from tracekeep.ledger.signing.note import Checkpoint, Signer, Verifier
from tracekeep.ledger.storage import frozen, location
from tracekeep.ledger.storage.sqlite_checks import CheckedTables
from tracekeep.ledger.storage.sqlite_store import SqliteStore
from tracekeep.ledger.storage.store import AgentRow, Transaction
from tracekeep.ledger.storage.tree import all_entries
from tracekeep.model.names import SEALS

_EARLIER_SIGNATURES = 15  # Other verifiers need accept no more than 16 on a note.


class Backup(Struct, frozen=True):
    """`key_file` is where the ledger's key lives, whether or not the backup holds a copy."""

    files: list[Path]
    records: int
    holds_key: bool
    key_file: Path


class LedgerAdmin:
    """`data` is a data folder or a PostgreSQL URL."""

    def __init__(self, data: StrPath | None = None, *, key_file: StrPath | None = None) -> None:
        self._folder = location.folder_of(data)
        self._key_file = key_file
        self._where = data if location.is_postgres(data) else self._folder

    @cached_property
    def _log(self) -> Log:
        """Opened late, so that `attach` can replace a URL that cannot be used."""
        return Log.open(self._where, key_file=self._key_file)

    @property
    def owners(self) -> Owners:
        return Owners(self._log.store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "_log" in vars(self):
            self._log.close()

    @property
    def exists(self) -> bool:
        return self._log.store.exists

    @property
    def key_file(self) -> Path:
        return self._log.key_file

    def prepare_key(self) -> str:
        """Add a key to the key file, for other hosts to get before `rotate_key` switches to it."""
        signer = Signer(Verifier.parse(self._log.keys()[-1]).name)
        keyfile.add_signer(self._log.key_file, signer, shared=self._log.store.is_shared)
        return str(signer.verifier)

    def rotate_key(self, to: str | None = None) -> str:
        """Sign with a new key from now on, destroy the old one, and return the new verifier key.

        This needs no old private key, so it is also the way on when that is lost. `to` is
        a verifier key from `prepare_key`.
        """
        log = self._log
        log.keys()
        # The file holds both keys until the store has switched, so a crash loses neither.
        with log.store.writing() as transaction:
            keys = transaction.keys()
            name = Verifier.parse(keys[-1]).name
            signer = _prepared(log, to, name, keys) if to else Signer(name)
            keyfile.add_signer(log.key_file, signer, shared=log.store.is_shared)
            for agent in transaction.agents():
                _sign_again(log, transaction, agent, signer)
            transaction.add_key(str(signer.verifier))
        with log.store.writing() as transaction:
            retired = transaction.keys()[:-1]
            held = keyfile.load_signers(log.key_file)
            keyfile.save_signers(log.key_file, [k for k in held if str(k.verifier) not in retired])
        return str(signer.verifier)

    def refuse_if_behind(self) -> None:
        """Raise `BehindAnchorError` if this machine knows of anchored history that is lost."""
        with self._log.store.reading() as view:
            self._log.refuse_if_behind(view)

    def find(self, text: str) -> erasure.Matches:
        """Return the records and content that hold a text, be it escaped in JSON or not."""
        with self._log.store.reading() as view:
            return erasure.find_text(view, text)

    def erase(
        self,
        records: Iterable[str | int] = (),
        content: Iterable[str] = (),
        *,
        reason: str = "",
        rewrite: bool = True,
    ) -> erasure.Erased:
        """Erase records' bodies, content that only they cite, and the content named.

        A record is named by its id or its sequence. Each Trace concerned gets a notice, which
        holds `reason` for good. `rewrite` then takes the bytes out of the tables' files, which
        holds up every writer meanwhile.
        """
        records, content = list(records), list(content)
        if not self.exists:
            if records or content:
                raise InvalidInputError(f"{self._folder} has no ledger")
            return erasure.Erased([], [])
        erased = erasure.erase(self._log, records, content, reason)
        # Also when nothing was left to erase: an earlier call may have died before this point.
        if self._log.store.is_shared:
            frozen.erase_as_in(self._log.store, self._folder)
        if rewrite:
            self._log.store.scrub()
        return erased

    def move(self, url: str) -> int:
        """Move the data folder's ledger to an empty PostgreSQL database. Return its record count.

        The folder uses the database from then on. A move that was cut short can be repeated.
        """
        return move.move(self._closed_folder(), self._key_file, url)

    def attach(self, url: str) -> int:
        """Make a database the ledger of a data folder that has none. Return its record count."""
        return move.attach(self._closed_folder(), url)

    def _closed_folder(self) -> Path:
        """Close the folder's ledger before it is replaced."""
        if self._where != self._folder:
            raise InvalidInputError("move and attach act on a data folder, not on a database")
        self.close()
        vars(self).pop("_log", None)
        return self._folder

    def backup(self, folder: StrPath, *, include_key: bool | None = None) -> Backup:
        """Copy one snapshot into `folder`, which then works as a data folder. Writers go on.

        A copy that fails its check raises `DamagedError`, and is not kept.
        Unless `include_key` says otherwise, the key is copied if it lives in the data folder and
        the ledger is embedded: a database goes on signing when this folder is lost and restored.
        """
        target, key_file = data_folder(folder), self._log.key_file
        database, key_copy = target / LEDGER_FILE, target / keyfile.FILE_NAME
        if not self.exists:
            return Backup([], 0, False, key_file)
        for path in (database, key_copy):
            if path.exists():
                raise InvalidInputError(f"{path} exists; a backup never overwrites a ledger")
        if include_key is None:
            is_inside = key_file.resolve().is_relative_to(self._folder.resolve())
            include_key = is_inside and not self._log.store.is_shared
        create_folder(target)
        # Read before and after the snapshot, so that a rotation in between cannot be missed.
        signers = keyfile.load_signers(key_file) if include_key else []
        keys, records = self._copy_to(database)
        signers += keyfile.load_signers(key_file) if include_key else []
        current = [signer for signer in signers if str(signer.verifier) in keys[-1:]][:1]
        if current:
            keyfile.save_signers(key_copy, current)
        if (seals := location.seals_agent(self._folder)) != SEALS:
            location.write_line(target / location.SEALS_FILE_NAME, seals)
        return Backup([database, key_copy][: 1 + len(current)], records, bool(current), key_file)

    def _copy_to(self, database: Path) -> tuple[list[str], int]:
        try:
            with replacing(database) as draft:
                try:
                    held = self._log.store.copy_to(draft)
                    _check_copy(draft, self._folder / LEDGER_FILE)
                finally:
                    remove_logs(draft)
        except OSError as error:
            raise StoreError(f"cannot write {database}: {error.strerror}") from error
        return held


def _prepared(log: Log, verifier_key: str, name: str, used: list[str]) -> Signer:
    for signer in keyfile.load_signers(log.key_file):
        key = str(signer.verifier)
        if key == verifier_key.strip() and signer.verifier.name == name and key not in used:
            return signer
    raise InvalidInputError(f"{log.key_file} holds no such key, prepared and not yet used")


def _sign_again(log: Log, transaction: Transaction, agent: AgentRow, signer: Signer) -> None:
    """Make an idle Trace provable to those who pin only the new key."""
    try:
        note = log.head(transaction, agent).note
    except StoreError:
        return  # A damaged Trace gets no new signature, and must not keep a leaked key in use.
    if note:
        checkpoint = Checkpoint.parse(note)
        lines = note.removeprefix(f"{checkpoint.text}\n").splitlines(keepends=True)
        lines = [*lines[-_EARLIER_SIGNATURES:], signer.signature_line(checkpoint.text)]
        transaction.replace_note(
            agent.number, checkpoint.size, f"{checkpoint.text}\n{''.join(lines)}"
        )


def _check_copy(copy: Path, original: Path) -> None:
    """Check all of a copy before it is kept. Damage is reported as the original's."""
    try:
        with closing(SqliteStore(copy)) as store, store.reading() as tables:
            _check(tables)
    except DamagedError as error:
        raise DamagedError(original, error.how) from error


def _check(tables: CheckedTables) -> None:
    if not is_sound(tables.connection):
        raise tables.damaged("one of its pages is not what was written")
    for content in tables.all_content():
        tables.content_data(content.sha256, content.owner)
    keys = list(map(Verifier.parse, tables.keys()))
    trees = {agent.number: Frontier() for agent in tables.agents()}
    for entry in all_entries(tables):
        tree = trees[entry.agent]
        if tree.size != entry.position or tree.push(entry.hashes[:HASH_BYTES]) != entry.hashes:
            raise tables.damaged(f"its entry {entry.sequence} does not fit its Trace")
        signed = tables.checkpoint(entry.agent, tree.size)
        if signed and not _signs(signed[1], tree, keys):
            raise tables.damaged(f"the checkpoint after its entry {entry.sequence} does not hold")
    for agent, tree in trees.items():
        if (tables.checkpoint(agent) or (0, ""))[0] != tree.size:
            raise tables.damaged(f"the Trace of {tables.agent(agent).name} is not all signed")
    logs: dict[str, Frontier] = {}
    for log, position, _, _, leaf, hashes in tables.all_rows("anchor_leaves"):
        tree = logs.setdefault(log, Frontier())
        if tree.size != position or tree.push(leaf_hash(leaf)) != hashes:
            raise tables.damaged(f"leaf {position} of its anchor log does not fit")


def _signs(note: str, tree: Frontier, keys: list[Verifier]) -> bool:
    with suppress(InvalidInputError):
        checkpoint = Checkpoint.parse(note)
        return checkpoint[1:3] == (tree.size, tree.root()) and bool(checkpoint.signed_by(keys))
    return False
