"""The signed log: the one place that grows a Trace and signs a checkpoint."""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tracekeep.control_codes import one_line
from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.folder import StrPath
from tracekeep.ledger.anchors import guard
from tracekeep.ledger.appending.admission import Admission, Request, ack_for
from tracekeep.ledger.appending.head import Head, TraceExtension, read_head, refuse_if_rewound
from tracekeep.ledger.errors import (
    AuthError,
    BehindAnchorError,
    ConflictError,
    InterruptedStoreError,
    SigningKeyError,
    SilentStoreError,
)
from tracekeep.ledger.model import Ack, Result
from tracekeep.ledger.records.checking import Record, parse_record
from tracekeep.ledger.records.content import Fields, encode_json
from tracekeep.ledger.records.ids import new_id, now_ms
from tracekeep.ledger.signing import keyfile, leaf
from tracekeep.ledger.signing.note import Signer, Verifier, sign_checkpoint
from tracekeep.ledger.storage import location
from tracekeep.ledger.storage.patience import current_patience
from tracekeep.ledger.storage.sqlite_store import COPIED
from tracekeep.ledger.storage.store import AgentRow, Entry, Store, Transaction, View
from tracekeep.ledger.storage.tree import StoredTree

T = TypeVar("T")

_CACHED_HEADS = 10_000
_PAUSES = (0.0, 0.02, 0.1, 0.25, 0.5, 1.0, 1.0, 2.0)  # Seconds before each new attempt.


def new_log_name() -> str:
    return f"tracekeep/{os.urandom(8).hex()}"


class Log:
    """Every Trace in one store, and the key that signs them. Safe to share between threads."""

    def __init__(self, store: Store, key_file: Path, where: StrPath) -> None:
        self.store = store
        self.key_file = key_file
        self.where = where  # What opens it again. A URL may hold a password: never show it.
        self._signer: tuple[tuple[str, int], Signer] | None = None
        self._statement_signer: tuple[str, Signer] | None = None
        self._heads: dict[int, Head] = {}  # Only of commits that went through.

    @classmethod
    def open(cls, where: StrPath | None = None, *, key_file: StrPath | None = None) -> "Log":
        """Use a data folder's ledger, wherever that is kept, or the one at a PostgreSQL URL."""
        store, folder = location.open_store(where), location.folder_of(where)
        key = location.key_file(folder, key_file, shared=store.is_shared)
        return cls(store, key, where if where and location.is_postgres(where) else folder)

    def close(self) -> None:
        # The store may be another one by the time that it is opened again.
        self._signer, self._statement_signer, self._heads = None, None, {}
        self.store.close()

    def append(self, requests: Sequence[Request], *, wait: bool = True) -> list[Result]:
        """Commit the good records durably, under one checkpoint for each agent."""
        attempts: list[list[Result]] = []

        def submit(commit: Commit) -> list[Result]:
            attempts.append(commit.submit(requests))
            return attempts[-1]

        agents = {submission.record.agent_id for _, submission in requests}
        results = self.commit(submit, agents, wait=wait)
        for earlier in attempts[:-1]:
            results = list(map(_as_first_answered, earlier, results))
        return results

    def commit(
        self, work: Callable[["Commit"], T], only: Collection[str], *, wait: bool = True
    ) -> T:
        """Do work that is safe to repeat, and repeat it if the database breaks off.

        A new attempt waits for the same locks, so it sees whether the last one went through.
        """
        pauses = iter(_PAUSES)
        while True:
            try:
                with self.committing(only, wait=wait) as commit:
                    return work(commit)
            except InterruptedStoreError as error:
                if isinstance(error, SilentStoreError) or (pause := next(pauses, None)) is None:
                    raise
                time.sleep(pause)

    def rehearse(self, requests: Sequence[Request], promised: Mapping[str, int]) -> list[Result]:
        """Return what `append` would, and write nothing."""
        with self.store.reading() as view:
            return Draft(self, view).submit(requests, promised)

    @contextmanager
    def committing(
        self, only: Collection[str] | None = None, *, wait: bool = True
    ) -> Iterator["Commit"]:
        if self.store.is_shared and not self._signer:
            self.keys()  # The first key is made by a sole writer, or there could be two.
        try:
            with self.store.writing(only, wait=wait) as transaction:
                commit = Commit(self, transaction)
                yield commit
                commit.flush()
        except BehindAnchorError as error:
            if self.store.is_shared:  # The other hosts may have no way to tell.
                with suppress(StoreError), self.store.writing() as transaction:
                    guard.store_finding(transaction, error)
            raise
        if len(self._heads) >= _CACHED_HEADS:
            self._heads = {}
        self._heads.update(commit.heads)
        if patience := current_patience():
            patience.renew()

    def keys(self) -> list[str]:
        """Return every verifier key, oldest first, making the first if there is none."""
        with self.store.reading() as view:
            if keys := view.keys():
                return keys
        with self.store.writing() as transaction:
            self.signer(transaction)
            return transaction.keys()

    def signer(self, transaction: Transaction) -> Signer:
        """Return the key in use, which another process may have rotated since the last commit."""
        keys = transaction.keys()
        if not keys:
            if self._signer and self.store.is_shared:  # Begin again, as the sole writer.
                self._signer = None
                raise InterruptedStoreError("the database no longer holds the ledger that it did")
            keys = [str(self._first_signer().verifier)]
            transaction.add_key(keys[0])
        state, held = (keys[-1], self.store.generation), self._signer
        if not held or held[0] != state:
            signer = self.load_signer(keys[-1])
            guard.check_saved_checkpoint(transaction, self.key_file, signer.verifier.name)
            held = self._signer = state, signer
        guard.check_findings(transaction)
        return held[1]

    def sign_statement(self, view: View, statement: bytes) -> bytes | None:
        """Sign a statement, which adds nothing to any history. None if the key is not at hand."""
        current, held = "".join(view.keys()[-1:]), self._statement_signer
        if not held or held[0] != current:
            try:
                signers = {str(one.verifier): one for one in keyfile.load_signers(self.key_file)}
                held = self._statement_signer = current, signers[current]
            except (SigningKeyError, KeyError):
                return None
        return held[1].sign(statement)

    def _first_signer(self) -> Signer:
        """A key that may be signing elsewhere must not start a second history here."""
        if self.store.is_shared or keyfile.is_shared(self.key_file):
            signer = Signer(new_log_name())
            return keyfile.add_signer(self.key_file, signer, shared=self.store.is_shared)
        return keyfile.load_or_create(self.key_file, new_log_name())

    def refuse_if_behind(self, view: View) -> None:
        """Raise `BehindAnchorError` if a saved checkpoint or a finding forbids signing."""
        guard.check_findings(view)
        # With the database gone altogether, the key that is left says which log this was.
        keys = [*map(Verifier.parse, view.keys())]
        keys = keys or [signer.verifier for signer in keyfile.load_signers(self.key_file)]
        if keys:
            guard.check_saved_checkpoint(view, self.key_file, keys[-1].name)

    def load_signer(self, verifier_key: str) -> Signer:
        for signer in keyfile.load_signers(self.key_file):
            if str(signer.verifier) == verifier_key:
                return signer
        if not self.store.is_shared and self._is_copy():
            raise SigningKeyError(
                f"{self.key_file} does not hold this ledger's signing key, and the ledger is a "
                "copy of one on PostgreSQL. Run `tracekeep ledger attach` to go on with that. Only "
                "if it is gone for good, put its key there or run `tracekeep ledger rotate-key`."
            )
        copy = "Copy that file here from a host that signs. " if self.store.is_shared else ""
        raise SigningKeyError(
            f"{self.key_file} does not hold this ledger's signing key. {copy}"
            f"{'Or point' if copy else 'Point'} {keyfile.VARIABLE} at the file that does, or, if "
            "the key is lost, run `tracekeep ledger rotate-key`."
        )

    def _is_copy(self) -> bool:
        with self.store.reading() as view:
            return bool(view.setting(COPIED))

    def head(self, view: View, agent: AgentRow, *, locked: bool = False) -> Head:
        """Return the end of a Trace, refusing one that is not what was last signed.

        A view that has the Trace `locked` cannot be older than a commit of this process.
        """
        tree = StoredTree(view, agent)
        cached = self._heads.get(agent.number)
        if cached and cached.note == tree.note:
            return cached
        if cached and locked and self.store.is_shared:
            refuse_if_rewound(tree, cached)
        return read_head(tree)


def _as_first_answered(earlier: Result, last: Result) -> Result:
    """A record is no duplicate of the attempt whose commit went through unacknowledged."""
    if isinstance(earlier, Ack) and last == replace(earlier, is_duplicate=True):
        return earlier
    return last


class Draft:
    """Entries that are worked out but not written."""

    _locked = False

    def __init__(self, log: Log, view: View) -> None:
        self._log = log
        self._view = view
        self._extensions: dict[int, TraceExtension] = {}
        self._entries: list[Entry] = []
        self._content: list[tuple[int, str, str, bytes]] = []

    def submit(
        self, requests: Sequence[Request], promised: Mapping[str, int] | None = None
    ) -> list[Result]:
        self._view.expect([submission.record for _, submission in requests])
        admission = Admission(self._view, requests, promised)
        results: list[Result] = []
        for owner, submission in requests:
            try:
                verdict = admission.check(owner, submission)
                if not isinstance(verdict, Ack):
                    record = submission.record
                    entry = self._add(verdict, record, submission.signature, leaf.SUBMITTED)
                    admission.accept(entry, submission)
                    for content in submission.content:
                        self._content.append((entry.owner, *content))
                    verdict = ack_for(record, entry)
                results.append(verdict)
            except (InvalidInputError, ConflictError, AuthError) as error:
                results.append(error)
        return results

    def _add(self, agent: AgentRow, record: Record, signature: bytes | None, kind: int) -> Entry:
        extension = self._extensions.get(agent.number)
        if extension is None:
            head = self._log.head(self._view, agent, locked=self._locked)
            extension = self._extensions[agent.number] = TraceExtension(self._view, agent, head)
        entry = extension.add(record, signature, kind)
        self._entries.append(entry)
        return entry


class Commit(Draft):
    """One transaction. Whatever it appends is signed before it ends."""

    _locked = True

    def __init__(self, log: Log, transaction: Transaction) -> None:
        super().__init__(log, transaction)
        self.transaction = transaction
        self.heads: dict[int, Head] = {}

    def notice(self, agent: AgentRow, label: str, data: Fields) -> int:
        """Record an act of the log itself in an agent's Trace. Return the entry's sequence."""
        fields = {
            "schema_version": "0.5",
            "agent_id": agent.agent_id,
            "session_id": leaf.NOTICE_SESSION,
            "record_id": new_id(),
            "behavior": "Other",
            "client_ts_utc": now_ms(),
            "executor": "det",
            "record_phase": "concurrent",
            "label": label,
            "data": data,
        }
        entry = self._add(agent, parse_record(encode_json(fields)), None, leaf.NOTICE)
        self.flush()
        return StoredTree(self.transaction, agent).entry(entry.position).sequence

    def flush(self) -> None:
        for content in self._content:
            self.transaction.put_content(*content)
        if self._entries:
            signer = self._log.signer(self.transaction)
            self.transaction.add_entries(self._entries)
            # Last, so that a signature leaves this process only once nothing else can fail.
            signed = [self._sign(signer, extension) for extension in self._extensions.values()]
            self.transaction.add_checkpoints(signed)
        self._extensions, self._entries, self._content = {}, [], []

    def _sign(self, signer: Signer, extension: TraceExtension) -> tuple[int, int, str]:
        agent, frontier, reset = extension.agent, extension.frontier, extension.clock_was_reset
        if extension.resets_clock:
            logging.getLogger("tracekeep.ledger").warning(
                "The Trace of %s was dated over a day ahead of the clock. Its log time now follows "
                "the clock again; `tracekeep audit` says more.",
                one_line(agent.name),
            )
        root = frontier.root()
        note = sign_checkpoint(signer, agent.agent_id, frontier.size, root, clock_was_reset=reset)
        self.heads[agent.number] = Head(
            note, frontier, extension.logged_at, extension.last_hash, reset
        )
        return agent.number, frontier.size, note
