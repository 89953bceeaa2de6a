"""The HTTP API's bodies and errors, shared by the server and its client. No I/O."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Raw, Struct

from tracekeep.errors import InvalidInputError, NotFoundError, StoreError, TracekeepError
from tracekeep.ledger import errors
from tracekeep.ledger.model import Agent
from tracekeep.ledger.records import limits

SIGNATURE_HEADER = "x-record-signature"
WITHHELD_HEADER = "x-withheld-for-secrets"


class Batch(Struct, omit_defaults=True):
    """`signatures`, if given, has one for each record. `content` is for a dry run only."""

    records: list[Raw]
    signatures: list[bytes | None] = []
    content: dict[str, int] = {}


class BatchResults(Struct):
    """Each result is an ack, or has `code` and `message`."""

    batch_id: str
    results: list[dict[str, Any]]


class Upload(Struct):
    media_type: str
    data: bytes


class Uploads(Struct):
    content: Annotated[list[Upload], Meta(max_length=limits.BATCH_CONTENT)]


class Uploaded(Struct):
    """A reference to each piece, in order."""

    content: list[dict[str, Any]]


class SessionRecords(Struct):
    session_id: str
    records: list[Raw]


class TracePage(Struct):
    records: list[Raw]
    next_cursor: str | None


class Agents(Struct):
    agents: list[Agent]


class Keys(Struct):
    """Verifier keys, oldest first. The last one signs."""

    keys: list[str]


class Leaves(Struct):
    leaves: list[bytes]


class Page(Struct):
    """The hash of a public page about a Trace of `size` records."""

    size: Annotated[int, Meta(ge=1, lt=2**62)]
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]


class Signature(Struct):
    """None if the server lacks the log's key."""

    signature: bytes | None


class TraceIds(Struct):
    """OpenTelemetry's, in hex."""

    trace_ids: list[str]


class WaitingTrace(Struct):
    """Spans that the ledger holds until the rest of their trace comes. `time` is the latest's."""

    trace_id: str
    spans: int
    time: int


class WaitingTraces(Struct):
    traces: list[WaitingTrace]


class ApiKey(Struct):
    api_key: str


class Problem(Struct):
    """`details.field` names the value at fault."""

    code: str = ""
    status: int = 0
    message: str = ""
    details: dict[str, Any] = {}
    defined: bool = False


class Kind(NamedTuple):
    error: type[TracekeepError]
    status: int
    code: str
    batch_code: str


# Subclasses come first. The published SDKs retry a 403 or 422, so neither is ever sent.
KINDS = (
    Kind(errors.TooLargeError, 413, "PAYLOAD_TOO_LARGE", "validation_failed"),
    Kind(InvalidInputError, 400, "BAD_REQUEST", "validation_failed"),
    Kind(errors.AuthError, 401, "UNAUTHORIZED", "auth_invalid"),
    Kind(errors.ErasedError, 410, "GONE", "not_found"),
    Kind(NotFoundError, 404, "NOT_FOUND", "not_found"),
    Kind(errors.ConflictError, 409, "CONFLICT", "record_id_conflict"),
    Kind(errors.RateLimitError, 429, "TOO_MANY_REQUESTS", "rate_limited"),
    Kind(StoreError, 503, "SERVICE_UNAVAILABLE", "server_5xx"),
    Kind(TracekeepError, 500, "INTERNAL_SERVER_ERROR", "server_5xx"),
)


def kind_of(error: TracekeepError) -> Kind:
    return next(kind for kind in KINDS if isinstance(error, kind.error))


def details_of(error: TracekeepError) -> dict[str, Any]:
    if isinstance(error, errors.InvalidRecordError):
        return {"field": error.field, "reason": error.reason}
    return {}


def error_from(problem: Problem) -> TracekeepError:
    """Return the error that the embedded API would have raised."""
    if "field" in problem.details:
        return errors.InvalidRecordError(problem.details["reason"], problem.details["field"])
    for kind in KINDS:
        if kind.status == problem.status < 500:
            return kind.error(problem.message)
    return errors.UnavailableError(f"the server answered {problem.status}: {problem.message}")
