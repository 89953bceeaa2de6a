"""Masking what is captured without being asked for. Once it is signed, it can only be erased."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Raw

from tracekeep.ledger.client.omitted import CREDENTIAL_NAMES, OmittedValues
from tracekeep.ledger.client.recorder import logger
from tracekeep.ledger.client.rule_loading import rule_loader
from tracekeep.ledger.records.content import encode_json

if TYPE_CHECKING:
    from tracekeep.secrets.known import Known
    from tracekeep.secrets.sightings import Sighting

_NOT_STORED = "[not stored: it could not be masked]"
# Short, plain words and numbers with no credential's name among them need not wait for the rules.
_may_hold_secret = re.compile(
    rf"""[^\s"',]{{12}}|[a-zA-Z][\d!$%^&*#+]|\d[a-zA-Z]|[a-z][A-Z]|\s-+\w|[@\x80-\xff]"""
    rf"|(?i:{CREDENTIAL_NAMES})".encode()
).search
# JSON holds bytes as base64.
_BASE64_STRING = re.compile(rb'(?<=")[A-Za-z0-9+/]{8,}+={0,2}(?=")')
_MOST_REMEMBERED = 256


class Masker:
    """Masks likely secrets, and the values of arguments that were omitted. Threads may share it.

    A password is known only by the name beside it, so what was found once is remembered: the next
    payload or the traceback may quote it bare.
    """

    def __init__(self) -> None:
        self.omitted = OmittedValues()
        self._found: dict[Sighting, None] = {}
        self._known: Known | None = None

    def join(self, other: "Masker") -> None:
        """From now on both mask what either has met."""
        other.learn_from(self)
        self.omitted, self._found = other.omitted, other._found

    def learn_from(self, other: "Masker") -> None:
        if other._found is not self._found:
            self.omitted.update(other.omitted)
            self._found.update(other._found)

    def masked(self, *payloads: Any) -> list[Any]:
        """Return text, bytes or JSON values in the same form. What cannot be masked is dropped."""
        try:
            encoded = [_Payload.of(payload) for payload in payloads]
            encoded = [one.rewritten(self._without_omitted) for one in encoded]
            if known := self._secrets([text for one in encoded for text in one.texts()]):
                encoded = [one.rewritten(partial(_without_secrets, known)) for one in encoded]
            return [one.value() for one in encoded]
        except Exception:
            logger.exception("a payload is left out, because it could not be masked")
            return [_NOT_STORED] * len(payloads)

    def _without_omitted(self, data: bytes, is_json: bool) -> bytes:
        mask = self.omitted.mask_json if is_json else self.omitted.mask
        return mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _secrets(self, texts: list[bytes]) -> "Known | None":
        """The secrets in these texts, and those that are remembered."""
        if not (self._found or any(map(_may_hold_secret, texts))):
            return None
        rule_loader.wait()
        from tracekeep.ledger.screening import secrets_in
        from tracekeep.secrets.known import Known

        new, remembered, known = secrets_in(texts), self._found, self._known
        found = new.union(list(remembered))
        remembered.update(dict.fromkeys(new))
        for oldest in list(remembered)[:-_MOST_REMEMBERED]:
            remembered.pop(oldest, None)
        if known is None or known.sightings != found:
            known = self._known = Known(found)
        return known


class _Payload(NamedTuple):
    data: bytes
    form: type[str | bytes | Raw]

    @classmethod
    def of(cls, value: Any) -> "_Payload":
        if isinstance(value, str):
            return cls(value.encode(errors="backslashreplace"), str)
        return cls(value, bytes) if isinstance(value, bytes) else cls(encode_json(value), Raw)

    def value(self) -> str | bytes | Raw:
        if self.form is str:
            return self.data.decode()
        return Raw(self.data) if self.form is Raw else self.data

    def texts(self) -> list[bytes]:
        """What to search: the payload, and any bytes inside a JSON one."""
        inner = _BASE64_STRING.findall(self.data) if self.form is Raw else ()
        return [one for one in (self.data, *map(_decoded_text, inner)) if not _is_binary(one)]

    def rewritten(self, mask: Callable[[bytes, bool], bytes]) -> "_Payload":
        """`mask` takes some bytes and whether they are JSON."""

        def in_base64(match: re.Match[bytes]) -> bytes:
            text = _decoded_text(match[0])
            return match[0] if (masked := mask(text, False)) == text else b64encode(masked)

        if self.form is Raw:
            return self._replace(data=mask(_BASE64_STRING.sub(in_base64, self.data), True))
        return self._replace(data=mask(self.data, False))


def _without_secrets(known: "Known", data: bytes, _is_json: bool) -> bytes:
    from tracekeep.ledger.screening import masked

    return data if _is_binary(data) else masked(data, known)


def _decoded_text(base64: bytes) -> bytes:
    """Empty unless it is the base64 of UTF-8, which a word or an id hardly ever is."""
    try:
        return b64decode(base64).decode().encode()
    except ValueError:
        return b""


def _is_binary(data: bytes) -> bool:
    """Images and archives are full of what only looks random. Text in any encoding is not."""
    return b"\0" in data and data.decode(errors="replace").encode() != data
