"""The signed log: the one place that grows a Trace and signs a checkpoint."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.folder import StrPath, data_folder
from tracekeep.ledger import keyfile, leaf, sqlite_store
from tracekeep.ledger.admission import Admission, Request, ack_for
from tracekeep.ledger.anchors import guard
from tracekeep.ledger.content import Fields, encode_json
from tracekeep.ledger.errors import AuthError, ConflictError, SigningKeyError
from tracekeep.ledger.ids import new_id, now_ms
from tracekeep.ledger.merkle import Frontier, leaf_hash
from tracekeep.ledger.model import Ack, Result
from tracekeep.ledger.note import Checkpoint, Signer, Verifier, origin_of, sign_checkpoint
from tracekeep.ledger.record import Record, parse_record
from tracekeep.ledger.store import AgentRow, Entry, Store, Transaction, View
from tracekeep.ledger.tree import StoredTree, cycle_salt

_CACHED_HEADS = 10_000


def new_log_name() -> str:
    return f"tracekeep/{os.urandom(8).hex()}"


class _Head(NamedTuple):
    """Where a Trace stood when `note` was signed."""

    note: str
    frontier: Frontier
    logged_at: int


class _Growth:
    """One Trace's new entries within one commit."""

    def __init__(self, view: View, agent: AgentRow, head: _Head) -> None:
        self.agent = agent
        self.frontier = head.frontier.copy()
        # Time ranges are provable only if log time never goes back, whatever the clock does.
        self.logged_at = max(now_ms(), head.logged_at)
        self._view = view
        self._cycles: dict[str, tuple[bytes, int]] = {}

    def add(self, record: Record, signature: bytes | None, kind: int) -> Entry:
        agent, session_id = self.agent, record.fields["session_id"]
        key, step = self._cycles.get(session_id) or (
            leaf.cycle_key(cycle_salt(agent, session_id), session_id),
            self._view.cycle_length(agent.number, session_id),
        )
        self._cycles[session_id] = key, step + 1
        position, salt = self.frontier.size, os.urandom(leaf.SALT_BYTES)
        data = leaf.LAYOUT.pack(
            leaf.VERSION,
            kind,
            position,
            self.logged_at,
            record.record_id,
            leaf.cycle_tag(key, step),
            leaf.commitment(salt, record.body),
        )
        return Entry(
            0,
            agent.owner,
            agent.number,
            position,
            record.record_id,
            session_id,
            step,
            self.logged_at,
            data,
            self.frontier.push(leaf_hash(data)),
            salt,
            signature,
            record.body,
        )


class Log:
    """Every Trace in one store, and the key that signs them. Safe to share between threads."""

    def __init__(self, store: Store, key_file: Path) -> None:
        self.store = store
        self.key_file = key_file
        self._signer: tuple[str, Signer] | None = None
        self._heads: dict[int, _Head] = {}

    @classmethod
    def open(cls, data: StrPath | None = None, *, key_file: StrPath | None = None) -> "Log":
        """Use the ledger in a data folder. Nothing is created before the first write."""
        folder = data_folder(data)
        key = key_file or os.environ.get(keyfile.VARIABLE) or folder / keyfile.FILE_NAME
        store = sqlite_store.SqliteStore(folder / sqlite_store.FILE_NAME)
        return cls(store, Path(key).expanduser().absolute())

    def close(self) -> None:
        self._signer = None  # The store may be another one by the time that it is opened again.
        self.store.close()

    def append(self, requests: Sequence[Request], *, wait: bool = True) -> list[Result]:
        """Commit the good records durably, under one checkpoint for each agent."""
        with self.committing(wait=wait) as commit:
            return commit.submit(requests)

    def rehearse(self, requests: Sequence[Request], promised: Mapping[str, int]) -> list[Result]:
        """Return what `append` would, and write nothing."""
        with self.store.reading() as view:
            return Draft(self, view).submit(requests, promised)

    @contextmanager
    def committing(self, *, wait: bool = True) -> Iterator["Commit"]:
        with self.store.writing(wait=wait) as transaction:
            commit = Commit(self, transaction)
            yield commit
            commit.flush()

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
            first = keyfile.load_or_create(self.key_file, new_log_name())
            keys = [str(first.verifier)]
            transaction.add_key(keys[0])
        if not self._signer or self._signer[0] != keys[-1]:
            signer = self.load_signer(keys[-1])
            guard.check_marks(transaction, self.key_file, signer.verifier.name)
            self._signer = keys[-1], signer
        guard.check_findings(transaction)
        return self._signer[1]

    def refuse_if_behind(self, view: View) -> None:
        """Raise `BehindAnchorError` if a mark or a finding would stop the next signature."""
        guard.check_findings(view)
        # With the database gone altogether, the key that is left says which log this was.
        keys = [*map(Verifier.parse, view.keys())]
        keys = keys or [signer.verifier for signer in keyfile.load_signers(self.key_file)]
        if keys:
            guard.check_marks(view, self.key_file, keys[-1].name)

    def load_signer(self, verifier_key: str) -> Signer:
        for signer in keyfile.load_signers(self.key_file):
            if str(signer.verifier) == verifier_key:
                return signer
        raise SigningKeyError(
            f"{self.key_file} does not hold this ledger's signing key. Point {keyfile.VARIABLE} "
            "at the file that does, or, if the key is lost, run `tracekeep ledger rotate-key`."
        )

    def head(self, view: View, agent: AgentRow) -> _Head:
        """Return the end of a Trace, refusing one that is not what was last signed."""
        tree = StoredTree(view, agent)
        cached = self._heads.get(agent.number)
        if cached and cached.note == tree.note:
            return cached
        if view.entries(agent.number, tree.size, tree.size + 1):
            raise tree.damaged("it has entries past its last checkpoint")
        keys = list(map(Verifier.parse, view.keys()))
        if not tree.size:
            if keys:
                guard.check_trace(tree, keys[-1].name)
            return _Head("", Frontier(), 0)
        try:
            checkpoint = Checkpoint.parse(tree.note)
        except InvalidInputError:
            raise tree.damaged("its last checkpoint is unreadable") from None
        key = checkpoint.signed_by(keys)
        frontier = Frontier.read(tree.size, tree.subtree)
        if not key or checkpoint[:3] != (
            origin_of(key.name, agent.agent_id),
            tree.size,
            frontier.root(),
        ):
            raise tree.damaged("it does not match its last checkpoint")
        guard.check_trace(tree, keys[-1].name)
        return _Head(tree.note, frontier, tree.entry(tree.size - 1).logged_at)

    def sign(self, transaction: Transaction, signer: Signer, growth: _Growth) -> None:
        agent, frontier = growth.agent, growth.frontier
        note = sign_checkpoint(signer, agent.agent_id, frontier.size, frontier.root())
        transaction.put_checkpoint(agent.number, frontier.size, note)
        # Safe before the commit: a head is used only while its note is the stored one.
        if len(self._heads) >= _CACHED_HEADS:
            self._heads.clear()
        self._heads[agent.number] = _Head(note, frontier, growth.logged_at)


class Draft:
    """Entries that are worked out but not written."""

    def __init__(self, log: Log, view: View) -> None:
        self._log = log
        self._view = view
        self._growths: dict[int, _Growth] = {}
        self._entries: list[Entry] = []
        self._content: list[tuple[int, str, str, bytes]] = []

    def submit(
        self, requests: Sequence[Request], promised: Mapping[str, int] | None = None
    ) -> list[Result]:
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
        growth = self._growths.get(agent.number)
        if growth is None:
            head = self._log.head(self._view, agent)
            growth = self._growths[agent.number] = _Growth(self._view, agent, head)
        entry = growth.add(record, signature, kind)
        self._entries.append(entry)
        return entry


class Commit(Draft):
    """One transaction. Whatever it appends is signed before it ends."""

    def __init__(self, log: Log, transaction: Transaction) -> None:
        super().__init__(log, transaction)
        self.transaction = transaction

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
            self.transaction.add_entries(self._entries)
            signer = self._log.signer(self.transaction)
            for growth in self._growths.values():
                self._log.sign(self.transaction, signer, growth)
        self._growths, self._entries, self._content = {}, [], []
