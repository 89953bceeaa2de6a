"""A step as the spool holds it: checked against its schema, with its payloads beside it. No I/O."""

from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct

from tracekeep.ledger.errors import InvalidRecordError
from tracekeep.ledger.records import drafts, marks, schema
from tracekeep.ledger.records.checking import Record
from tracekeep.ledger.records.content import (
    BINARY,
    JSON,
    SPILLED,
    Content,
    Fields,
    decode_exactly,
    ref_slots,
)

_WITH_PARENTS = "0.4"


class Piece(Struct, array_like=True):
    """Text stays readable, so that `forget` can find a secret in it."""

    sha256: str
    media_type: str
    text: str
    binary: bytes

    @classmethod
    def of(cls, content: Content) -> "Piece":
        if content.media_type == BINARY:
            return cls(content.sha256, BINARY, "", content.data)
        return cls(content.sha256, content.media_type, content.data.decode(), b"")

    def value(self) -> Any:
        if self.media_type == BINARY:
            return self.binary
        return Raw(self.text.encode()) if self.media_type == JSON else self.text


class Spooled(Struct, omit_defaults=True):
    agent: str
    session_id: str
    record_id: str
    body: Raw
    content: list[Piece] = []
    # A link with this id stands for the cycle's last step from before it was taken up again.
    resumes: str | None = None

    @classmethod
    def of(cls, draft: Fields, resumes: str | None = None) -> "Spooled":
        """Raise `InvalidInputError` if the draft breaks a rule."""
        record, content = _in_fitting_schema(draft)
        return cls(
            str(draft["agent_id"]),
            record.fields["session_id"],
            record.fields["record_id"],
            Raw(record.body),
            list(map(Piece.of, content)),
            resumes if resumes in record.fields.get("upstream_record_id", ()) else None,
        )

    def fields(self) -> Fields:
        return drafts.draft_fields(bytes(self.body))

    def draft(self) -> Fields:
        fields = self.fields() | {"agent_id": self.agent}
        pieces = {(piece.sha256, piece.media_type): piece for piece in self.content}
        for holder, key, path in ref_slots(fields):
            piece = pieces.get((holder[key]["sha256"], holder[key]["media_type"]))
            if piece and key == SPILLED:
                fields[path.partition(".")[0]] = decode_exactly(piece.text)
            elif piece:
                holder[key] = piece.value()
        return fields


def _in_fitting_schema(draft: Fields) -> tuple[Record, list[Content]]:
    """Only schema 0.4 has both a field for a parent and an Acting with no outcome yet."""
    if "schema_version" in draft:
        return drafts.complete(draft, drafts.NOBODY)
    latest = {"schema_version": schema.LATEST, **draft}
    parent = latest.pop("parent_record_id", None)
    is_open = draft.get("execution_status") == "pending" and "outcome" not in draft
    if is_open:
        latest["outcome"] = "escalated"
    if parent:
        latest["sources"] = [*(draft.get("sources") or ()), marks.parent_source(parent)]
    completed = drafts.complete(latest, drafts.NOBODY)
    if parent or is_open:
        older = {**draft, "schema_version": _WITH_PARENTS}
        if draft["behavior"] == "ToolCalling":
            older.setdefault("description", draft["tool_meta"]["name"])
        elif draft["behavior"] == "Thinking":  # 0.4 demands both, even if there were none.
            older |= {"prompt": draft.get("prompt") or "", "inputs": draft.get("inputs") or []}
        with suppress(InvalidRecordError):
            return drafts.complete(older, drafts.NOBODY)
    return completed
