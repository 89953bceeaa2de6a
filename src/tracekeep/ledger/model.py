"""The values that the ledger takes and returns, embedded or over HTTP."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType

from tracekeep.errors import InvalidInputError, TracekeepError
from tracekeep.ledger.records.checking import Record
from tracekeep.ledger.records.content import Content

Name = Annotated[str, Meta(min_length=1, max_length=128)]
Line = Annotated[str, Meta(max_length=2048)]


class Submission(NamedTuple):
    """A checked record, its agent's signature if any, and content that comes with it."""

    record: Record
    signature: bytes | None = None
    content: Sequence[Content] = ()


class Ack(Struct, frozen=True):
    """A record is durable and under a signed checkpoint. `sequence` is its place in its Trace."""

    record_id: str
    session_id: str
    server_ts_utc: int
    is_duplicate: bool
    agent_id: str
    sequence: int


# In a batch a bad record fails alone, so its error is a result.
Result = Ack | TracekeepError


def raised(result: Result) -> Ack:
    """Return an ack, or raise the error that stands in its place."""
    if isinstance(result, TracekeepError):
        raise result
    return result


def in_place(
    prepared: Sequence[Submission | TracekeepError], answers: list[Result]
) -> list[Result]:
    """Put the answer to each submission in its place among the records refused beforehand."""
    remaining = iter(answers)
    return [next(remaining) if isinstance(item, Submission) else item for item in prepared]


class Wallet(Struct):
    address: Line


class AgentChanges(Struct, forbid_unknown_fields=True):
    name: Name | UnsetType = UNSET
    description: Line | UnsetType | None = UNSET
    website: Line | UnsetType | None = UNSET
    tags: Annotated[list[Name], Meta(max_length=32)] | UnsetType = UNSET
    wallet: Wallet | UnsetType = UNSET
    public_key: Line | UnsetType = UNSET
    public: bool | UnsetType = UNSET


class Agent(Struct, frozen=True):
    """The author of one Trace. `records` is the Trace's length."""

    agent_id: str
    name: str
    created_at: int
    updated_at: int
    owner: str
    records: int
    description: str | None = None
    website: str | None = None
    tags: list[str] = []
    agent_wallet_address: str | None = None
    public_key: str | None = None
    public: bool = False  # Whether anyone may read its Trace on the server.


class OwnerChanges(Struct, forbid_unknown_fields=True):
    display_name: Line | UnsetType | None = UNSET
    website: Line | UnsetType | None = UNSET
    contact_email: Line | UnsetType | None = UNSET


class NewOwner(OwnerChanges):
    email: Annotated[str, Meta(min_length=1, max_length=254)] | UnsetType = UNSET
    wallet_mode: Literal["custodial", "byow"] | UnsetType = UNSET
    owner_wallet_address: Line | UnsetType = UNSET


class Owner(Struct, frozen=True):
    """An account: one API key, many agents."""

    owner_id: str
    name: str
    created_at: int
    updated_at: int
    email: str | None = None
    display_name: str | None = None
    website: str | None = None
    contact_email: str | None = None
    wallet_mode: str = "custodial"
    owner_wallet_address: str | None = None


class ProofRequest(Struct, forbid_unknown_fields=True):
    """What to prove. `Ledger.proof` describes the fields.

    Defaults are sent too, so that a server too old to withhold secrets refuses the request.
    """

    record_id: str | None = None
    upstream: bool = False
    agent: str | None = None
    session_id: str | None = None
    since: int | None = None
    until: int | None = None
    earlier_sizes: list[Annotated[int, Meta(ge=0)]] = []
    withhold: list[str] = []
    content: bool = True
    exhaustive: bool = False
    later_leaves: bool = True
    reveal_secrets: bool = False

    def __post_init__(self) -> None:
        timed = self.since is not None or self.until is not None
        if bool(self.record_id) == bool(self.agent):
            raise InvalidInputError("name either a record or an agent to prove")
        if self.upstream and not self.record_id:
            raise InvalidInputError("upstream needs a record")
        if (self.record_id is not None) + (self.session_id is not None) + timed > 1:
            raise InvalidInputError("prove only one of a record, a cycle and a time range")
        if self.session_id == "":
            raise InvalidInputError("the cycle's session_id is empty")
        if self.until is not None and self.until <= (self.since or 0):
            raise InvalidInputError("the time range ends before it starts")


class TreeProof(Struct, frozen=True):
    """An RFC 9162 inclusion or consistency proof that leads to `checkpoint`."""

    checkpoint: str
    hashes: list[bytes]
