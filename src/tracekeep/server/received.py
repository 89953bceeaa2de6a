"""Records as clients send them, alone or in a batch, where a bad one fails alone."""

from codecs import BOM_UTF8
from typing import Any

import msgspec

from tracekeep.errors import InvalidInputError, TracekeepError
from tracekeep.ledger.appending.admission import Request
from tracekeep.ledger.client import wire
from tracekeep.ledger.errors import InvalidRecordError, TooLargeError
from tracekeep.ledger.model import Result, Submission, in_place
from tracekeep.ledger.records import limits
from tracekeep.ledger.records.checking import parse_record
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.documents import split_batch
from tracekeep.ledger.records.drafts import draft_fields
from tracekeep.ledger.records.ids import new_id
from tracekeep.server.short_records import ShortRecords, is_short, refuse_seals


def received_alone(body: bytes, signature: bytes | None) -> Submission | Fields:
    """Only a short record may be longer than a stored one, since its payloads become content."""
    try:
        return _received(body.removeprefix(BOM_UTF8).strip(), signature)
    except InvalidRecordError:
        if len(body) > limits.RECORD_BYTES:
            raise TooLargeError(
                f"the request body is past the limit of {limits.RECORD_BYTES:,} bytes for anything "
                "but an unsigned short record"
            ) from None
        raise


def _received(body: bytes, signature: bytes | None) -> Submission | Fields:
    """Return a whole record ready to append, or the fields of a short one."""
    try:
        record = parse_record(body)
    except InvalidRecordError as error:
        if not is_short(fields := draft_fields(body)):
            raise
        if signature:
            reason = (
                f"{error.reason}; a signed record must be whole, since nothing can be filled in"
            )
            raise InvalidRecordError(reason, error.field) from None
        return fields
    return Submission(refuse_seals(record), signature)


class ReceivedBatch:
    def __init__(self, body: bytes, most: int) -> None:
        batch = split_batch(body.removeprefix(BOM_UTF8))
        self._bodies, self.promised = batch.records, batch.content
        if not 1 <= len(batch.records) <= most:
            raise InvalidRecordError(f"expected 1 to {most}, got {len(batch.records)}", "records")
        if batch.signatures and len(batch.signatures) != len(batch.records):
            raise InvalidRecordError("expected one for each record", "signatures")
        self._parsed: list[Submission | TracekeepError] = []
        self.short: dict[int, Fields] = {}  # By place in the batch. `complete` takes them in.
        for number, record in enumerate(batch.records):
            try:
                signature = batch.signatures[number] if batch.signatures else None
                received = _received(bytes(record), signature)
                if isinstance(received, Submission):
                    self._parsed.append(received)
                else:
                    self.short[number] = received
            except InvalidInputError as error:
                self._parsed.append(error)

    def complete(self, records: ShortRecords) -> None:
        for number, fields in self.short.items():
            try:
                self._parsed.insert(number, records.complete(fields))
            except InvalidInputError as error:
                self._parsed.insert(number, error)

    def requests(self, owner: int) -> list[Request]:
        return [(owner, item) for item in self._parsed if isinstance(item, Submission)]

    def results(self, answers: list[Result]) -> wire.BatchResults:
        """Reply for every record, given the answers to `requests`."""
        results: list[Any] = [
            _refusal(body, result) if isinstance(result, TracekeepError) else result
            for body, result in zip(self._bodies, in_place(self._parsed, answers), strict=True)
        ]
        return wire.BatchResults(new_id(), results)


def _refusal(body: msgspec.Raw, error: TracekeepError) -> dict[str, Any]:
    kind = wire.kind_of(error)
    return {
        "record_id": _stated_id(body),
        "code": kind.batch_code,
        "status": kind.status,
        "message": str(error),
        "details": wire.details_of(error),
    }


class _Identified(msgspec.Struct):
    record_id: str


def _stated_id(record: msgspec.Raw) -> str:
    try:
        return msgspec.json.decode(record, type=_Identified).record_id[:100]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return "(unknown)"
