"""Payloads kept by their hash, and the places where a record cites them. No I/O."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.errors import TooLargeError
from tracekeep.ledger.records import limits
from tracekeep.ledger.records.schema import INLINE_VERSION
from tracekeep.ledger.records.shapes import CONTENT_FIELDS
from tracekeep.model.numbers import exact_number

Fields = dict[str, Any]

TEXT = "text/plain; charset=utf-8"
JSON = "application/json"
BINARY = "application/octet-stream"

# Objects that the schemas keep inline. One too large for a record becomes `{SPILLED: ref}`.
SPILLABLE = ("parameters", "data")
SPILLED = "$content"


class Content(NamedTuple):
    sha256: str
    media_type: str
    data: bytes

    @classmethod
    def of(cls, value: object, media_type: str | None = None) -> "Content":
        """Encode a value as the published SDKs do: text, bytes, or else compact JSON."""
        if isinstance(value, str):
            data, natural = value.encode(errors="backslashreplace"), TEXT
        elif isinstance(value, bytes | bytearray | memoryview):
            data, natural = bytes(value), BINARY
        else:
            data, natural = encode_json(value), JSON
        if len(data) > limits.CONTENT_BYTES:
            raise TooLargeError(
                f"content of {len(data):,} bytes is past the limit of {limits.CONTENT_BYTES:,}"
            )
        media_type = media_type or natural
        if len(media_type) > 255 or not (media_type.isascii() and media_type.isprintable()):
            raise InvalidInputError("a media type is at most 255 printable ASCII characters")
        return cls(sha256(data).hexdigest(), media_type, data)

    def ref(self) -> Fields:
        return {"sha256": self.sha256, "bytes": len(self.data), "media_type": self.media_type}


def _builtin(value: Any) -> Any:
    """Turn the values of NumPy and Pydantic, and subclasses of plain types, into plain ones."""
    for method in ("tolist", "model_dump"):
        if hasattr(value, method):
            return getattr(value, method)()
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    return str(value) if hasattr(value, "__fspath__") else repr(value)


encode_json = msgspec.json.Encoder(enc_hook=_builtin, decimal_format="number").encode
decode_exactly = msgspec.json.Decoder(float_hook=exact_number).decode


def is_ref(value: object) -> bool:
    return (
        type(value) is dict
        and type(value.get("sha256")) is str
        and type(value.get("bytes")) is int
        and "media_type" in value
        and len(value) == 3 + ("enc" in value)
    )


def payload_slots(record: Fields) -> list[tuple[Any, Any, str]]:
    """Return the holder, key and path of each payload that is a reference from schema 0.4 on."""
    slots = []
    for key in CONTENT_FIELDS.get(str(record.get("behavior")), ()):
        if key in record:
            slots.append((record, key, key))
    if "inputs" in record and isinstance(inputs := record["inputs"], list):
        for number, item in enumerate(inputs):
            if isinstance(item, dict) and "input_payload" in item:
                slots.append((item, "input_payload", f"inputs[{number}].input_payload"))
    call = record.get("model_invocation")
    if call and isinstance(call, dict) and "internal_reasoning" in call:
        slots.append((call, "internal_reasoning", "model_invocation.internal_reasoning"))
    return slots


def ref_slots(record: Fields) -> list[tuple[Any, Any, str]]:
    """Return the holder, key and path of each content reference in a record."""
    slots: list[tuple[Any, Any, str]] = []
    for key in SPILLABLE:
        if key in record and type(value := record[key]) is dict and SPILLED in value:
            slots.append((value, SPILLED, f"{key}.{SPILLED}"))
    if record.get("schema_version") != INLINE_VERSION:
        slots += payload_slots(record)
        if type(call := record.get("model_invocation")) is dict and "replay_of" in call:
            slots.append((call, "replay_of", "model_invocation.replay_of"))
        if "evidence_refs" in record and type(evidence := record["evidence_refs"]) is list:
            for at in range(len(evidence)):
                slots.append((evidence, at, f"evidence_refs[{at}]"))
    refs = []
    for slot in slots:  # A comprehension costs a call, and this runs for every record verified.
        if is_ref(slot[0][slot[1]]):
            refs.append(slot)
    return refs


def content_refs(record: Fields) -> dict[str, Fields]:
    """Return each content reference in a record, by the path of its field."""
    return {path: holder[key] for holder, key, path in ref_slots(record)}


def content_value(ref: Fields, data: bytes, decode: Callable[[bytes], Any] = decode_exactly) -> Any:
    """Return what `Content.of` was given: text, a JSON value, or else the bytes."""
    media_type = "" if "enc" in ref else str(ref["media_type"])
    try:
        if media_type.startswith(JSON):
            return decode(data)
        return data.decode() if media_type.startswith("text/") else data
    except (ValueError, msgspec.DecodeError, RecursionError):
        return data
