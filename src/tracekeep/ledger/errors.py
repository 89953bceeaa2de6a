"""The ledger's errors. Each is a `TracekeepError`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracekeep.errors import InvalidInputError, NotFoundError, StoreError, TracekeepError

if TYPE_CHECKING:
    from tracekeep.ledger.verifying.report import Report

ACCEPT_PARTIAL = "To accept a partial proof, give --partial (in Python, partial=True)."


class InvalidRecordError(InvalidInputError):
    """A record breaks a rule. `field` is the path to the value, or empty for the whole record."""

    def __init__(self, reason: str, field: str = "") -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.reason = reason
        self.field = field


class TooLargeError(InvalidInputError):
    """A request or a piece of content is past its size limit."""


class ConflictError(TracekeepError):
    """An id or name is already taken by something else."""


class ErasedError(NotFoundError):
    """The record or content existed, and was erased."""


class AuthError(TracekeepError):
    """The API key, admin token or agent's signature does not allow this."""


class SigningKeyError(StoreError):
    """A private key is missing, unreadable or not the one in use."""


class InterruptedStoreError(StoreError):
    """The database broke off. A commit may have gone through; sending it again is safe."""


class SilentStoreError(InterruptedStoreError):
    """The database stopped answering. Trying again at once would only wait again."""


class BehindAnchorError(StoreError):
    """The ledger lacks history that it once anchored, so it signs nothing more."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return (
            f"this ledger is behind its own anchor: {self.finding}. It may be an old backup, and "
            "it will not sign a second history. Put the newest copy of the ledger back or, if "
            "that is lost, run `tracekeep anchor new-log` to go on under a new name and key."
        )


class AnchorError(TracekeepError):
    """An endpoint gave no anchor. `passing` says that trying again at once may help."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing


class UnavailableError(TracekeepError):
    """The server gave no usable answer. Sending the same records again is safe.

    `record_ids` names the records that got no ack, and `record_id` the last of them.
    """

    def __init__(self, message: str, record_ids: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.record_ids = list(record_ids)

    @property
    def record_id(self) -> str | None:
        return self.record_ids[-1] if self.record_ids else None

    def __str__(self) -> str:
        message = super().__str__()
        return f"{message} (record_id {self.record_id})" if self.record_id else message


class LedgerTimeoutError(UnavailableError, TimeoutError):
    """No ack came in time. The record may be stored all the same."""


class BusyStoreError(LedgerTimeoutError, StoreError):
    """Another writer held an embedded ledger for the whole timeout."""


class RateLimitError(UnavailableError):
    """Too many requests. `retry_after` is the wait in seconds."""

    def __init__(self, message: str, retry_after: float = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class VerificationError(TracekeepError):
    """A proof did not verify. `report.faults` says where and how."""

    def __init__(self, report: "Report") -> None:
        first, *others = report.faults
        message = f"{first} (and {len(others)} more)" if others else str(first)
        if all(fault.kind == "incomplete" for fault in report.faults):
            message += f". {ACCEPT_PARTIAL}"
        super().__init__(message)
        self.report = report


def not_unicode(error: UnicodeEncodeError) -> InvalidInputError:
    return InvalidInputError(f"{error.object!r:.80} is not valid Unicode")
