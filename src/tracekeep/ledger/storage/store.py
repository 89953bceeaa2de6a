"""What the ledger needs of a database. Validation, hashing and proofs all sit above this."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

# The setting that tells one database from another, whatever URL leads to it.
LEDGER_ID = "ledger.id"


class WouldWait(Exception):
    """The store is busy, and the caller asked not to wait. Nothing was written."""


class OwnerRow(NamedTuple):
    number: int
    name: str
    key_hash: bytes | None
    profile: bytes


class AgentRow(NamedTuple):
    number: int
    owner: int
    agent_id: str
    name: str
    secret: bytes  # The source of the agent's cycle salts.
    public_key: str | None
    profile: bytes


class Entry(NamedTuple):
    """One leaf of one Trace. Erasure takes the last three fields and nothing else."""

    sequence: int  # Rises across the whole ledger, and may have gaps.
    owner: int
    agent: int
    position: int
    record_id: bytes
    session_id: str
    step: int  # The place in its cycle.
    logged_at: int
    leaf: bytes
    hashes: bytes  # The leaf's hash, then the hash of each subtree that ends with it.
    salt: bytes | None
    signature: bytes | None
    body: bytes | None


class ContentRow(NamedTuple):
    owner: int
    sha256: str
    media_type: str
    size: int
    erased: bool


class ErasureRow(NamedTuple):
    """The entry `notice` logs that `entry` lost its body, or else the content `sha256`."""

    notice: int
    entry: int | None
    sha256: str | None


class AnchorLeafRow(NamedTuple):
    """A leaf of the anchor log named `log`: one agent's Trace when it had `size` entries."""

    log: str
    position: int
    agent: int
    size: int
    leaf: bytes
    hashes: bytes


class AnchorRow(NamedTuple):
    """The receipt that `target` gave for the first `size` leaves of an anchor log."""

    log: str
    target: str
    size: int
    kind: str
    note: str
    receipt: bytes
    time: int


class Expected(Protocol):
    """A record that is about to be judged."""

    @property
    def agent_id(self) -> str: ...
    @property
    def fields(self) -> dict[str, Any]: ...
    @property
    def record_id(self) -> bytes: ...
    @property
    def links(self) -> list[bytes]: ...


class View(Protocol):
    """Reads from one snapshot."""

    def expect(self, records: Sequence[Expected]) -> None:
        """Let a store across a network fetch in one trip what judging these records will read."""

    def keys(self) -> list[str]:
        """Return the log's verifier keys, oldest first. The last one signs."""

    def owners(self) -> list[OwnerRow]: ...
    def owner(self, number: int) -> OwnerRow: ...
    def owner_named(self, name: str) -> OwnerRow | None: ...
    def owner_with_key(self, key_hash: bytes) -> OwnerRow | None: ...

    def agents(self, owner: int | None = None) -> list[AgentRow]: ...
    def agent(self, number: int) -> AgentRow: ...
    def agent_with_id(self, agent_id: str) -> AgentRow | None: ...
    def agents_named(self, name: str) -> list[AgentRow]: ...

    def checkpoint(self, agent: int, size: int | None = None) -> tuple[int, str] | None:
        """Return the size and note of the latest checkpoint, or of the one with `size`."""

    def last_sequence(self) -> int: ...
    def entry(self, sequence: int) -> Entry: ...
    def entries_after(self, sequence: int, limit: int) -> list[Entry]: ...
    def entries(self, agent: int, start: int, stop: int) -> list[Entry]: ...
    def hashes(self, agent: int, position: int) -> bytes | None: ...
    def entries_with_id(self, low: bytes, high: bytes, owner: int | None) -> list[Entry]:
        """Return at most two entries with a record id from `low` to `high`."""

    def authors(self, ids: Iterable[tuple[bytes, int]]) -> list[tuple[bytes, int, int]]:
        """Return the record id, owner and agent of each stored pair of record id and owner."""

    def cycle(self, agent: int, session_id: str) -> list[Entry]: ...
    def cycle_length(self, agent: int, session_id: str) -> int: ...

    def content(self, sha256: str, owner: int | None) -> ContentRow | None:
        """Describe an owner's content. For any owner, prefer a copy that was not erased."""

    def all_content(self) -> Iterable[ContentRow]: ...
    def content_data(self, sha256: str, owner: int) -> bytes | None: ...

    def erasures_after(self, sequence: int) -> list[ErasureRow]: ...
    def erasures_of(self, entry: int) -> list[ErasureRow]: ...

    def setting(self, name: str) -> bytes | None: ...
    def settings_between(self, after: str, before: str, limit: int) -> list[bytes]: ...

    def anchor_log_size(self, log: str) -> int: ...
    def anchor_leaves(self, log: str, start: int, stop: int) -> list[AnchorLeafRow]: ...
    def first_anchor_leaf(self, log: str, agent: int, size: int) -> AnchorLeafRow | None:
        """Return an agent's first leaf for `size` entries or more."""

    def last_anchor_leaf(self, log: str, agent: int, stop: int = 2**62) -> AnchorLeafRow | None:
        """Return an agent's last leaf before the position `stop`."""

    def anchor_sources(self) -> list[tuple[str, str]]:
        """Return each pair of log and target that has anchors."""

    def first_anchor(self, log: str, target: str, size: int) -> AnchorRow | None:
        """Return a target's first anchor over `size` leaves or more."""

    def last_anchor(self, log: str, target: str) -> AnchorRow | None: ...


class Transaction(View, Protocol):
    """Writes that become durable together. No other writer changes what it has read."""

    def add_key(self, verifier_key: str) -> None: ...

    def put_owner(self, owner: OwnerRow) -> OwnerRow:
        """Replace an owner, or add one whose number is 0."""

    def put_agent(self, agent: AgentRow) -> AgentRow:
        """Replace an agent, or add one whose number is 0."""

    def add_entries(self, entries: Sequence[Entry]) -> None:
        """Append entries, giving each the next sequence."""

    def add_checkpoints(self, checkpoints: Sequence[tuple[int, int, str]]) -> None:
        """Add each agent, size and note. A second one of an agent and size fails the commit."""

    def replace_note(self, agent: int, size: int, note: str) -> None: ...

    def put_content(self, owner: int, sha256: str, media_type: str, data: bytes) -> None:
        """Add content, or restore it if it was erased."""

    def erase_body(self, sequence: int) -> None: ...
    def erase_content(self, sha256: str, owner: int) -> None: ...
    def add_erasures(self, erasures: Sequence[ErasureRow]) -> None: ...

    def put_setting(self, name: str, value: bytes | None) -> None: ...
    def add_anchor_leaves(self, leaves: Sequence[AnchorLeafRow]) -> None: ...
    def add_anchor(self, anchor: AnchorRow) -> None:
        """Add an anchor, unless its target has one of that log and size."""


class Store(Protocol):
    """Safe to share between threads."""

    # Whether it is across a network, where other hosts write too.
    is_shared: bool
    # Rises with each connection made, after which the database may be an older one.
    generation: int

    @property
    def exists(self) -> bool: ...

    def reading(self, *, snapshot: bool = True) -> AbstractContextManager[View]:
        """A single read needs no `snapshot`, and is quicker without."""

    def writing(
        self, only: Collection[str] | None = None, *, wait: bool = True
    ) -> AbstractContextManager[Transaction]:
        """Begin a transaction, as the sole writer unless it touches `only` what these names name.

        Transactions with no name in common may run side by side; the name of a Trace is its
        agent's id. Without `wait`, raise `WouldWait` if another writer is in the way.
        """

    def turn(self, name: str) -> AbstractContextManager[None]:
        """Wait until no other process has the turn of that name. Writers go on."""

    def settled_sequence(self) -> int | None:
        """Return a sequence below which no entry can still appear, or None if all are such."""

    def scrub(self) -> None:
        """Leave no trace in the tables' files of what was erased."""

    def copy_to(self, path: Path) -> tuple[list[str], int]:
        """Write one snapshot to a file while writers go on. Return its keys and entry count."""

    def close(self) -> None: ...
