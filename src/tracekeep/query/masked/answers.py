"""Masking what is read from the archive and not from the index."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tracekeep.evidence.metadata import Metadata
from tracekeep.query.records import Record
from tracekeep.secrets import mask, mask_json, mask_record

T = TypeVar("T")


def masked_answer(answer: T, known: dict[str, str] | None = None) -> T:
    masked: Any
    if isinstance(answer, Record):
        content = mask_record(answer.content, known)
        # With the rest of the line known, its hash would confirm a guess at a password.
        fingerprint = answer.fingerprint if content == answer.content else ""
        masked = replace(
            answer, content=content, fingerprint=fingerprint, locator=mask(answer.locator)
        )
    elif isinstance(answer, Metadata):
        masked = replace(answer, metadata=answer.metadata and mask_json(answer.metadata))
    else:
        masked = msgspec.json.decode(
            mask_json(msgspec.json.encode(answer).decode()), type=type(answer)
        )
    return masked  # type: ignore[no-any-return]
