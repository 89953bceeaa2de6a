"""`Ledger`: the Python API, the same on a data folder, on PostgreSQL and on a server."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.folder import StrPath, data_folder
from tracekeep.ledger.accounts.account import Account
from tracekeep.ledger.accounts.owners import named_owner
from tracekeep.ledger.appending.log import Log
from tracekeep.ledger.client.authors import Authors
from tracekeep.ledger.client.backend import TIMEOUT, Backend, checked_timeout
from tracekeep.ledger.client.spool import Spool
from tracekeep.ledger.errors import AuthError, UnavailableError
from tracekeep.ledger.model import (
    Ack,
    Agent,
    AgentChanges,
    ProofRequest,
    Result,
    TreeProof,
    raised,
)
from tracekeep.ledger.records import drafts, limits, marks
from tracekeep.ledger.records.checking import check_shape
from tracekeep.ledger.records.content import Content, Fields, content_value, decode_exactly
from tracekeep.ledger.storage.location import folder_of, is_postgres
from tracekeep.ledger.storage.patience import Patience

if TYPE_CHECKING:
    from tracekeep.ledger.client.cycle import Cycle
    from tracekeep.ledger.client.outbox import Outbox
    from tracekeep.ledger.client.pending import Pending, TraceState
    from tracekeep.ledger.otel.inlet import Inlet
    from tracekeep.ledger.proofs.why import Explanation
    from tracekeep.ledger.scoring.model import Score
    from tracekeep.ledger.signing.key_texts import Given

API_KEY_VARIABLE = "TRACEKEEP_API_KEY"

# Takes the ids of the records that a proof withholds because they hold likely secrets.
OnSecrets = Callable[[list[str]], object]
_decoded: Callable[[bytes], Fields] = decode_exactly


class Ledger:
    """Agents' Traces. Safe to share between threads; any number of processes may write at once.

    `where` is a data folder (by default the usual one), a `postgresql://` URL, or the URL of a
    server, which needs `api_key` or `TRACEKEEP_API_KEY`. Without a server, `owner` narrows the
    ledger to one owner's data and `key_file` moves the log's key. With `agent_key`, a private key
    file, records are signed. `timeout` is how many seconds a step or a request may take. `spool`
    is the folder where steps wait for the ledger, by default the data folder.
    """

    def __init__(
        self,
        where: StrPath | None = None,
        *,
        api_key: str | None = None,
        owner: str | None = None,
        key_file: StrPath | None = None,
        agent_key: StrPath | None = None,
        timeout: float = TIMEOUT,
        spool: StrPath | None = None,
    ) -> None:
        self._direct: Backend
        self._timeout = checked_timeout(timeout)
        if isinstance(where, str) and "://" in where and not is_postgres(where):
            from tracekeep.ledger.client.remote import Remote

            if owner or key_file:
                raise InvalidInputError("owner and key_file are for a data folder, not a server")
            self._direct = remote = Remote(
                where, api_key or os.environ.get(API_KEY_VARIABLE), timeout
            )
            self._spool = Spool(data_folder(spool), *remote.identity)
        elif api_key:
            raise InvalidInputError("api_key needs a server's URL, such as http://localhost:8410")
        else:
            self._direct = _account(Log.open(where, key_file=key_file), owner)
            folder = folder_of(where)
            # A folder's own spool goes with it when it is moved.
            name = str(where) if is_postgres(where) else str(folder) if spool else ""
            self._spool = Spool(data_folder(spool or folder), name, owner or "")
        self._authors = Authors(self._direct, agent_key)
        self._opened_outbox: Outbox | None = None
        self._outbox_lock = threading.Lock()
        self._recover()

    @property
    def _outbox(self) -> "Outbox":
        from tracekeep.ledger.client.delivery import Delivery
        from tracekeep.ledger.client.outbox import Outbox

        if self._opened_outbox is None:
            with self._outbox_lock:
                delivery = Delivery(self._direct, self._authors, self._spool)
                self._opened_outbox = self._opened_outbox or Outbox(
                    self._spool, delivery, self._timeout
                )
        return self._opened_outbox

    @property
    def _backend(self) -> Backend:
        """The ledger, once it has the steps that were on their way to it."""
        self._settle()
        return self._direct

    def _settle(self) -> None:
        if self._opened_outbox:
            self._opened_outbox.settle(self._timeout, try_again=True)

    def _recover(self) -> None:
        if self._spool.paths():
            self._outbox.recover()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Send what is spooled if the ledger answers, and release connections.

        A process that never calls it loses nothing.
        """
        if self._opened_outbox:
            self._opened_outbox.close()
            if self._opened_outbox.is_stuck:  # Closing its connection would wait as long.
                return
        self._direct.close()

    # Writing

    def cycle(self, agent: str, session_id: str | None = None) -> "Cycle":
        """Start a decision cycle, or go on with the one that has `session_id`."""
        from tracekeep.ledger.client.cycle import Cycle

        return Cycle(self, self._outbox, agent, session_id)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the ledger has every spooled step that no other process is sending."""
        self._outbox.flush(self._timeout if timeout is None else checked_timeout(timeout))

    def append(self, record: drafts.Draft, *, dry_run: bool = False) -> Ack:
        """Fill in what a record omits and return once it is durable. A new agent is created."""
        return raised(self.append_many([record], dry_run=dry_run)[0])

    def append_many(
        self, records: Iterable[drafts.Draft], *, dry_run: bool = False
    ) -> list[Result]:
        """Append in order. A bad record fails alone: its error stands in place of its ack."""
        self._settle()
        given = list(records)
        with Patience(self._timeout):
            return self._authors.submit(given, dry_run=dry_run)

    @property
    def spans(self) -> "Inlet":
        """The way in for OpenTelemetry's spans: `ledger.spans.append(otlp)`."""
        from tracekeep.ledger.otel.inlet import Inlet

        return Inlet(self._direct, self._authors.signer, self._spool)

    def put_content(self, value: object, media_type: str | None = None) -> Fields:
        """Store text, bytes or a JSON value, and return the reference that records cite."""
        return self._backend.put_content(Content.of(value, media_type))[0]

    # Agents

    def agents(self) -> list[Agent]:
        return self._backend.agents()

    def agent(self, agent: str) -> Agent:
        """Find an agent by name or id."""
        return self._backend.agent(agent)

    def register(self, name: str, **details: Any) -> Agent:
        """Add an agent with a `description`, `website` or `tags`, or return the one so named."""
        return self._backend.register(check_shape({"name": name, **details}, AgentChanges))

    def update_agent(self, agent: str, **changes: Any) -> Agent:
        changed = self._backend.update_agent(agent, check_shape(changes, AgentChanges))
        self._authors.forget_names()
        return changed

    def use_agent_key(self, agent: str, key_file: StrPath, *, replace: bool = False) -> str:
        """Sign an agent's records with the key in a file, made and registered if it is new.

        From then on the ledger refuses the agent's unsigned records. Return the verifier key.
        """
        self._settle()
        key = self._authors.use_key(agent, key_file, replace=replace)
        self._recover()  # Steps may have waited for this key.
        return key

    # Reading

    def record(self, record_id: str) -> Fields:
        """Return a record as it was sent, with `server_ts_utc` and `sequence` added."""
        return _decoded(self._backend.record(record_id))

    def session(self, agent: str, session_id: str, *, closings: bool = False) -> list[Fields]:
        """Return a cycle's steps, oldest first. An erased one has `erased` and no body.

        With `closings`, the records which say that the cycle closed are among them.
        """
        records = map(_decoded, self._backend.session(agent, session_id))
        return [one for one in records if closings or marks.label_of(one) != marks.CLOSED]

    def trace(self, agent: str) -> Iterator[Fields]:
        """Yield all of an agent's records, newest first."""
        before = None
        while True:
            records, before = self._backend.page(agent, before, limits.PAGE_RECORDS)
            yield from map(_decoded, records)
            if before is None:
                return

    def pending(self, agent: str | None = None) -> "Pending":
        """List spooled steps, cycles that did not close, and Actings that are still pending."""
        return self._pending(agent, None)

    def _pending(self, agent: str | None, kept: "TraceState | None") -> "Pending":
        """`kept` has what an earlier call read of that agent's Trace."""
        from tracekeep.ledger.client.pending import TraceState, in_spool

        self._recover()
        self._settle()
        pending, names = in_spool(self._spool), {agent}
        spans = self.spans
        try:
            spans.flush()
            spans.release()
            pending.traces = [] if agent else spans.waiting()
            for one in [self._direct.agent(agent)] if agent else self._direct.agents():
                names |= {one.name, one.agent_id}
                state = kept or TraceState()
                state.update(self.trace(one.agent_id))
                state.add_to(pending, one.name)
        except (UnavailableError, StoreError, AuthError) as error:
            pending.unreachable = str(error)
        except NotFoundError:
            if not any(step.agent == agent for step in pending.spooled + pending.refused):
                raise
        pending.spooled_span_files = len(spans.spooled())
        if agent:
            pending.spooled = [step for step in pending.spooled if step.agent in names]
            pending.refused = [step for step in pending.refused if step.agent in names]
        return pending

    def content(self, sha256: str) -> bytes:
        return self._backend.content(sha256).data

    def value(self, ref: Fields) -> Any:
        """Return the text, JSON value or bytes behind a content reference."""
        return content_value(ref, self.content(ref["sha256"]))

    def why(self, record_id: str) -> "Explanation":
        """Say what a record was based on, what else was weighed, how surely, and to what end."""
        from tracekeep.ledger.proofs.files import open_proof
        from tracekeep.ledger.proofs.why import explain

        record = self.record(record_id)
        keys, cycle = self.keys(), {"agent": record["agent_id"], "session_id": record["session_id"]}
        upstream = self.proof(record["record_id"], upstream=True, reveal_secrets=True)
        # The ledger is trusted to say where the cycle ends, so the later leaves are not needed.
        steps = self.proof(**cycle, later_leaves=False, reveal_secrets=True)
        proofs = [open_proof(upstream, keys), open_proof(steps, keys, partial=True)]
        return replace(explain(record["record_id"], proofs), partial=False, unsigned_scopes=[])

    def score(self, agent: str) -> "Score":
        """Score an agent, from a proof of its whole Trace as anyone else would."""
        from tracekeep.ledger.proofs.files import score_proof

        return score_proof(self.proof(agent=agent, reveal_secrets=True), self.keys())[1]

    # Proving

    def key(self) -> str:
        """Return the log's verifier key, which those who check proofs pin."""
        return self.keys()[-1]

    def keys(self) -> list[str]:
        """Return every verifier key that the log has had, oldest first."""
        return self._backend.keys()

    def checkpoint(self, agent: str, size: int | None = None) -> str:
        """Return a Trace's latest signed note, or the one signed when it had `size` records."""
        return self._backend.checkpoint(agent, size)

    def leaves(self, agent: str) -> Iterator[bytes]:
        start = 0
        while page := self._backend.leaves(agent, start, limits.PAGE_LEAVES):
            yield from page
            start += len(page)

    def inclusion(self, agent: str, position: int, size: int | None = None) -> TreeProof:
        """Return RFC 9162's audit path from a leaf to a checkpoint, by default the latest."""
        return self._backend.inclusion(agent, position, size)

    def consistency(self, agent: str, old_size: int, size: int | None = None) -> TreeProof:
        """Return RFC 9162's proof that a checkpoint extends the tree of `old_size` leaves."""
        return self._backend.consistency(agent, old_size, size)

    def proof(
        self,
        record_id: str | None = None,
        *,
        upstream: bool = False,
        agent: str | None = None,
        session_id: str | None = None,
        since: int | datetime | None = None,
        until: int | datetime | None = None,
        checkpoint: "Given" = (),
        withhold: Sequence[str] = (),
        content: bool = True,
        exhaustive: bool = False,
        later_leaves: bool = True,
        reveal_secrets: bool = False,
        on_secrets: OnSecrets | None = None,
    ) -> Iterator[bytes]:
        """Yield the lines of a proof of a record, or of an agent's cycle, time range or Trace.

        The range is of log time, from `since` up to but not including `until`. `checkpoint`
        is an earlier one that the verifier holds. `exhaustive` encloses every anchor in scope.

        A proof is partial if it lacks the bodies in `withhold`, its `content`, or the
        `later_leaves` that show a cycle to be complete. Records that hold likely secrets are
        withheld unless `reveal_secrets`; their ids then go to `on_secrets`, or into a warning.
        """
        from tracekeep.ledger.proofs.files import load_checkpoints
        from tracekeep.ledger.proofs.withholding import noting_secrets

        request = ProofRequest(
            record_id=record_id,
            upstream=upstream,
            agent=agent,
            session_id=session_id,
            since=_millis(since),
            until=_millis(until),
            earlier_sizes=[earlier.size for earlier in load_checkpoints(checkpoint)],
            withhold=list(withhold),
            content=content,
            exhaustive=exhaustive,
            later_leaves=later_leaves,
            reveal_secrets=reveal_secrets,
        )
        lines = self._backend.proof(request)
        return lines if reveal_secrets else noting_secrets(lines, on_secrets or _warn_of_secrets)

    def prove(self, path: StrPath, record_id: str | None = None, **scope: Any) -> None:
        """Write a proof to a file, whole or not at all. The arguments are those of `proof`."""
        from tracekeep.ledger.proofs.files import save_proof

        save_proof(self.proof(record_id, **scope), path)

    def export(
        self,
        agent: str,
        folder: StrPath,
        *,
        withhold: Sequence[str] = (),
        content: bool = True,
        reveal_secrets: bool = False,
        on_secrets: OnSecrets | None = None,
    ) -> list[Path]:
        """Write a Trace as static files for any web host, or bring such a folder up to date.

        The options are those of `proof`.
        """
        from tracekeep.ledger.public.folder import write_folder

        lines = self.proof(
            agent=agent,
            withhold=withhold,
            content=content,
            exhaustive=True,
            reveal_secrets=reveal_secrets,
            on_secrets=on_secrets,
        )
        return write_folder(Path(folder), lines, self.keys(), self._backend.sign_page)


def _warn_of_secrets(record_ids: list[str]) -> None:
    from tracekeep.ledger.proofs.withholding import secrets_notice

    logging.getLogger("tracekeep.ledger").warning("%s", secrets_notice(record_ids))


def _account(log: Log, owner: str | None) -> Account:
    if owner is None:
        return Account(log)
    with log.store.reading() as view:
        return Account(log, named_owner(view, owner).number)


def _millis(moment: int | datetime | None) -> int | None:
    if isinstance(moment, datetime):
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    return moment
