"""What only the holder of the data folder can do: owners, keys, erasure and backup."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from msgspec import Struct

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.folder import StrPath, create_folder, data_folder
from tracekeep.ledger import erasure, keyfile, sqlite_store
from tracekeep.ledger.files import replacing
from tracekeep.ledger.log import Log
from tracekeep.ledger.note import Checkpoint, Signer, Verifier
from tracekeep.ledger.owners import Owners
from tracekeep.ledger.store import AgentRow, Transaction

_EARLIER_SIGNATURES = 15  # Other verifiers need accept no more than 16 on a note.


class Backup(Struct, frozen=True):
    """`key_file` is where the ledger's key lives, whether or not the backup holds a copy."""

    files: list[Path]
    records: int
    holds_key: bool
    key_file: Path


class LedgerAdmin:
    def __init__(self, data: StrPath | None = None, *, key_file: StrPath | None = None) -> None:
        self._folder = data_folder(data)
        self._log = Log.open(data, key_file=key_file)
        self.owners = Owners(self._log.store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._log.close()

    @property
    def exists(self) -> bool:
        return (self._folder / sqlite_store.FILE_NAME).exists()

    def rotate_key(self) -> str:
        """Sign with a new key from now on, destroy the old one, and return the new verifier key.

        This needs no old private key, so it is also the way on when that is lost.
        """
        log = self._log
        log.keys()
        # The file holds both keys until the store has switched, so a crash loses neither.
        with log.store.writing() as transaction:
            signer = Signer(Verifier.parse(transaction.keys()[-1]).name)
            keyfile.save_signers(log.key_file, [*keyfile.load_signers(log.key_file), signer])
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
        self, records: Iterable[str | int] = (), content: Iterable[str] = (), *, reason: str = ""
    ) -> erasure.Erased:
        """Erase records' bodies, content that only they cite, and the content named.

        A record is named by its id or its sequence. Each Trace concerned gets a notice, which
        holds `reason` for good. On return the bytes are in no file of the ledger.
        """
        records, content = list(records), list(content)
        if self.exists:
            return erasure.erase(self._log, records, content, reason)
        if records or content:
            raise InvalidInputError(f"{self._folder} has no ledger")
        return erasure.Erased([], [])

    def backup(self, folder: StrPath, *, include_key: bool | None = None) -> Backup:
        """Copy one snapshot into `folder`, which then works as a data folder. Writers go on.

        The key is copied if it lives in the data folder, unless `include_key` says otherwise.
        """
        target, key_file = data_folder(folder), self._log.key_file
        database, key_copy = target / sqlite_store.FILE_NAME, target / keyfile.FILE_NAME
        if not self.exists:
            return Backup([], 0, False, key_file)
        for path in (database, key_copy):
            if path.exists():
                raise InvalidInputError(f"{path} exists; a backup never overwrites a ledger")
        if include_key is None:
            include_key = key_file.resolve().is_relative_to(self._folder.resolve())
        create_folder(target)
        # Read before and after the snapshot, so that a rotation in between cannot be missed.
        signers = keyfile.load_signers(key_file) if include_key else []
        try:
            with replacing(database) as draft:
                keys, records = self._log.store.copy_to(draft)
        except OSError as error:
            raise StoreError(f"cannot write {database}: {error.strerror}") from error
        signers += keyfile.load_signers(key_file) if include_key else []
        current = [signer for signer in signers if str(signer.verifier) in keys[-1:]][:1]
        if current:
            keyfile.save_signers(key_copy, current)
        return Backup([database, key_copy][: 1 + len(current)], records, bool(current), key_file)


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
        transaction.put_checkpoint(
            agent.number, checkpoint.size, f"{checkpoint.text}\n{''.join(lines)}"
        )
