"""What `Ledger` needs from below. `Account` answers from a store, `Remote` over HTTP."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Protocol

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.model import Agent, AgentChanges, ProofRequest, Result, Submission, TreeProof
from tracekeep.ledger.records.content import Content, Fields

TIMEOUT = 10.0
# Set by a caller that does its own retrying.
single_attempt = ContextVar("tracekeep_single_attempt", default=False)


class Backend(Protocol):
    """Records come back as JSON: the bytes sent, with `server_ts_utc` and `sequence` added."""

    def agents(self) -> list[Agent]: ...
    def agent(self, reference: str) -> Agent: ...
    def register(self, details: AgentChanges) -> Agent: ...
    def update_agent(self, reference: str, changes: AgentChanges) -> Agent: ...

    def author_id(self, reference: str, *, create: bool) -> str | None:
        """Return the id to write under, or None for a new agent that is not to be created."""

    def submit(self, submissions: Sequence[Submission], *, dry_run: bool) -> list[Result]: ...
    def record(self, record_id: str) -> bytes: ...
    def session(self, agent: str, session_id: str) -> list[bytes]: ...

    def page(self, agent: str, before: str | None, limit: int) -> tuple[list[bytes], str | None]:
        """Return records newest first, and the `before` of the next page if there is one."""

    def put_content(self, content: Content) -> tuple[Fields, bool]:
        """Return the content's reference, and whether it is new."""

    def content(self, sha256: str) -> Content: ...

    def keys(self) -> list[str]: ...
    def checkpoint(self, agent: str, size: int | None) -> str: ...
    def leaves(self, agent: str, start: int, limit: int) -> list[bytes]: ...
    def inclusion(self, agent: str, position: int, size: int | None) -> TreeProof: ...
    def consistency(self, agent: str, old_size: int, size: int | None) -> TreeProof: ...
    def proof(self, request: ProofRequest) -> Iterator[bytes]: ...

    def sign_page(self, agent: str, size: int, sha256: str) -> bytes | None:
        """Sign the hash of a public page about a Trace. None if the log's key is not at hand."""

    def close(self) -> None: ...


def checked_timeout(seconds: float) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < 1e6:
        raise InvalidInputError("timeout is a number of seconds, above 0 and below a million")
    return seconds
