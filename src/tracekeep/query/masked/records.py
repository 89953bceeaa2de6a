"""What is read from the archive and not from the index."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from tracekeep.query.records import Record
from tracekeep.secrets import mask, mask_json, mask_record

T = TypeVar("T")


def masked_record(record: Record) -> Record:
    """Where something is masked the fingerprint is empty: it would confirm a guess."""
    content = mask_record(record.content)
    fingerprint = record.fingerprint if content == record.content else ""
    return replace(record, content=content, fingerprint=fingerprint, locator=mask(record.locator))


def masked_report(report: T) -> T:
    """A Struct with its strings masked."""
    return msgspec.json.decode(mask_json(msgspec.json.encode(report).decode()), type=type(report))
