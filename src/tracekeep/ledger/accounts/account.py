"""One owner's part of a ledger. The server and the embedded API both go through here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import msgspec

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.accounts import directory
from tracekeep.ledger.accounts.owners import LOCAL, checked_name, ensure_owner
from tracekeep.ledger.appending.log import Commit, Log
from tracekeep.ledger.appending.together import Together
from tracekeep.ledger.errors import ErasedError, InvalidRecordError
from tracekeep.ledger.model import Agent, AgentChanges, ProofRequest, Result, Submission, TreeProof
from tracekeep.ledger.records.content import Content, Fields
from tracekeep.ledger.records.ids import id_text, is_uuid
from tracekeep.ledger.signing import merkle
from tracekeep.ledger.signing.note import Checkpoint
from tracekeep.ledger.signing.statement import page_statement
from tracekeep.ledger.storage.store import AgentRow, Entry, Transaction, View
from tracekeep.ledger.storage.tree import StoredTree

_COMMIT_RECORDS = 1000  # Other processes get their turn between the commits of a long batch.


class Account:
    """A `Backend` on a store.

    With an owner's number it reaches that owner's data, and the rest looks as if it were not
    there. With `None` it is the operator's: it reaches everything, and adds to the owner `local`.
    """

    def __init__(self, log: Log, owner: int | None = None) -> None:
        self.log = log
        self.owner = owner
        # In a shared store Traces commit side by side, and one may be locked by another host.
        self._append = log.append if log.store.is_shared else Together(log.append).append

    def agents(self) -> list[Agent]:
        with self.log.store.reading() as view:
            return [directory.describe_agent(view, row) for row in view.agents(self.owner)]

    def agent(self, reference: str) -> Agent:
        with self._tree(reference) as tree:
            return directory.describe_agent(tree.view, tree.agent)

    def register(self, details: AgentChanges) -> Agent:
        """Add an agent, or return the one that has this name already."""
        if not (name := details.name):
            raise InvalidRecordError("required", "name")

        def add(commit: Commit) -> Agent:
            owner = self._writer(commit.transaction)
            row = directory.agent_named(commit.transaction, owner, name)
            if row is None:
                row = directory.add_agent(commit.transaction, owner, name)
                row = directory.change_agent(commit, row, details)
            return directory.describe_agent(commit.transaction, row)

        return self.log.commit(add, [f"name {name}"])

    def update_agent(self, reference: str, changes: AgentChanges) -> Agent:
        with self.log.committing() as commit:
            row = directory.find_agent(commit.transaction, self.owner, reference)
            row = directory.change_agent(commit, row, changes)
            return directory.describe_agent(commit.transaction, row)

    def author_id(self, reference: str, *, create: bool) -> str | None:
        checked_name(reference, "agent_id")
        with self.log.store.reading() as view:
            row = self._author(view, reference)

        def add(commit: Commit) -> AgentRow:
            # An unknown id is kept, so that records from another ledger can be brought in.
            agent_id = reference.lower() if is_uuid(reference) else ""
            return self._author(commit.transaction, reference) or directory.add_agent(
                commit.transaction, self._writer(commit.transaction), reference, agent_id
            )

        if row is None and create:
            row = self.log.commit(add, [f"name {reference}"])
        return row.agent_id if row else None

    def submit(self, submissions: Sequence[Submission], *, dry_run: bool) -> list[Result]:
        requests = [(self.owner, submission) for submission in submissions]
        if dry_run:
            return self.log.rehearse(requests, {})
        return [
            result
            for start in range(0, len(requests), _COMMIT_RECORDS)
            for result in self._append(requests[start : start + _COMMIT_RECORDS])
        ]

    def record(self, record_id: str) -> bytes:
        with self.log.store.reading() as view:
            entry = directory.find_entry(view, self.owner, record_id)
            if entry.body is None:
                raise ErasedError(f"record {id_text(entry.record_id)} was erased")
            return stored_form(entry, view.agent(entry.agent))

    def session(self, agent: str, session_id: str) -> list[bytes]:
        with self._tree(agent) as tree:
            entries = tree.view.cycle(tree.agent.number, session_id)
            return [stored_form(entry, tree.agent) for entry in entries]

    def page(self, agent: str, before: str | None, limit: int) -> tuple[list[bytes], str | None]:
        with self._tree(agent) as tree:
            stop = tree.size if before is None else min(tree.size, self._cursor(tree, before))
            start = max(0, stop - limit)
            records = [stored_form(entry, tree.agent) for entry in tree.entries(start, stop)]
        return records[::-1], str(start) if start else None

    def put_content(self, content: Content) -> tuple[Fields, bool]:
        return self.put_contents([content])[0]

    def put_contents(self, pieces: Sequence[Content]) -> list[tuple[Fields, bool]]:
        """Store them in one commit. Return each one's reference, and whether it was new."""

        def put(commit: Commit) -> list[tuple[Fields, bool]]:
            owner = self._writer(commit.transaction)
            return [_put_content(commit.transaction, owner, piece) for piece in pieces]

        # At most sixteen locks, since PostgreSQL has room for only a few thousand in all.
        return self.log.commit(put, {f"content {piece.sha256[0]}" for piece in pieces})

    def content(self, sha256: str) -> Content:
        with self.log.store.reading() as view:
            held = view.content(sha256, self.owner)
            if held is None:
                raise NotFoundError(f"no content has the hash {sha256!r:.80}")
            data = view.content_data(sha256, held.owner)
        if data is None:
            raise ErasedError(f"content {sha256} was erased")
        return Content(sha256, held.media_type, data)

    def keys(self) -> list[str]:
        return self.log.keys()

    def checkpoint(self, agent: str, size: int | None) -> str:
        with self._tree(agent) as tree:
            return _checkpoint(tree, size)[1]

    def leaves(self, agent: str, start: int, limit: int) -> list[bytes]:
        with self._tree(agent) as tree:
            return [entry.leaf for entry in tree.entries(start, min(tree.size, start + limit))]

    def inclusion(self, agent: str, position: int, size: int | None) -> TreeProof:
        return self._tree_proof(merkle.prove_inclusion, agent, position, size)

    def consistency(self, agent: str, old_size: int, size: int | None) -> TreeProof:
        return self._tree_proof(merkle.prove_consistency, agent, old_size, size)

    def proof(self, request: ProofRequest) -> Iterator[bytes]:
        from tracekeep.ledger.proofs.prover import proof_lines

        with self.log.store.reading() as view:
            yield from proof_lines(
                view, self.owner, request, partial(self.log.sign_statement, view)
            )

    def sign_page(self, agent: str, size: int, sha256: str) -> bytes | None:
        with self._tree(agent) as tree:
            text = Checkpoint.parse(_checkpoint(tree, size)[1]).text
            return self.log.sign_statement(tree.view, page_statement(text, sha256))

    def close(self) -> None:
        self.log.close()

    @contextmanager
    def _tree(self, agent: str) -> Iterator[StoredTree]:
        with self.log.store.reading() as view:
            yield StoredTree(view, directory.find_agent(view, self.owner, agent))

    def _tree_proof(
        self,
        prove: Callable[[int, int, merkle.SubtreeReader], list[bytes]],
        agent: str,
        place: int,
        size: int | None,
    ) -> TreeProof:
        with self._tree(agent) as tree:
            size, note = _checkpoint(tree, size)
            try:
                return TreeProof(note, prove(place, size, tree.subtree))
            except ValueError as error:
                raise InvalidInputError(str(error)) from None

    def _writer(self, transaction: Transaction) -> int:
        return self.owner or ensure_owner(transaction, LOCAL).number

    def _author(self, view: View, reference: str) -> AgentRow | None:
        """Unlike a read, a write by name never lands in another owner's Trace."""
        if is_uuid(reference) and (row := view.agent_with_id(reference.lower())):
            return row
        local = view.owner_named(LOCAL)
        return directory.agent_named(view, self.owner or (local.number if local else 0), reference)

    def _cursor(self, tree: StoredTree, before: str) -> int:
        if is_uuid(before):  # The cursor that clients of schema 0.3 know.
            entry = directory.find_entry(tree.view, tree.agent.owner, before)
            if entry.agent == tree.agent.number:
                return entry.position
        elif before.isascii() and before.isdigit() and len(before) < 19:
            return int(before)
        raise InvalidRecordError("expected a next_cursor, or a record id of this Trace", "before")


def _put_content(transaction: Transaction, owner: int, content: Content) -> tuple[Fields, bool]:
    held = transaction.content(content.sha256, owner)
    if held is None or held.erased:
        transaction.put_content(owner, *content)
    if held:
        return content._replace(media_type=held.media_type).ref(), held.erased
    return content.ref(), True


def _checkpoint(tree: StoredTree, size: int | None) -> tuple[int, str]:
    found = tree.view.checkpoint(tree.agent.number, size)
    if found is None:
        which = "yet" if size is None else f"of size {size}"
        raise NotFoundError(f"agent {tree.agent.name} has no checkpoint {which}")
    return found


def stored_form(entry: Entry, agent: AgentRow) -> bytes:
    body = entry.body or msgspec.json.encode(
        {
            "record_id": id_text(entry.record_id),
            "agent_id": agent.agent_id,
            "session_id": entry.session_id,
            "erased": True,
        }
    )
    # The place in the Trace, not in the ledger: gaps would show how busy other owners are.
    added = b',"server_ts_utc":%d,"sequence":%d}' % (entry.logged_at, entry.position)
    return body.rstrip()[:-1] + added
