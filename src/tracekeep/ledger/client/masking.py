"""Masking what is captured without being asked for. Once it is signed, it can only be erased."""

import logging
import re
from base64 import b64encode
from binascii import a2b_base64
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Raw

from tracekeep.ledger.client.omitted import CREDENTIAL_NAMES, OmittedValues, is_distinctive
from tracekeep.ledger.client.revealed import RevealedValues, Rewrite
from tracekeep.ledger.client.rule_loading import rule_loader
from tracekeep.ledger.records.content import Fields, decode_exactly, encode_json

if TYPE_CHECKING:
    from tracekeep.secrets.found import FoundValue
    from tracekeep.secrets.known import KnownSecrets

logger = logging.getLogger("tracekeep.ledger")

NOT_MASKED_YET = "[not stored: the process ended before it was masked]"
_QUICK_BYTES = 2048
_NOT_STORED = "[not stored: it could not be masked]"
# Short, plain words and numbers with no credential's name among them need not wait for the rules.
_may_hold_secret = re.compile(
    rf"""[^\s"',]{{12}}|[a-zA-Z][\d!$%^&*#+]|\d[a-zA-Z]|[a-z][A-Z]|\s-+\w|[@\x80-\xff]"""
    rf"|(?i:{CREDENTIAL_NAMES})".encode()
).search
# JSON holds bytes as base64. A pattern that begins with a plain quote is searched for far faster.
_BASE64_STRING = re.compile(
    rb'"((?:[A-Za-z0-9+/]{4}){2,}+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)(?=")'
)
_MOST_REMEMBERED = 256
# The rules take a closer look at each, which adds up.
_credential_names = re.compile(CREDENTIAL_NAMES.encode()).findall
_QUICK_CREDENTIAL_NAMES = 8


class NotQuick(Exception):
    """A payload holds a new secret, and preparing to find all its spellings takes milliseconds."""


class Masker:
    """Masks likely secrets, and the values of arguments that were omitted. Threads may share it.

    A password is known only by the name beside it, so what was found once is remembered: the next
    payload or the traceback may quote it bare.
    """

    def __init__(self) -> None:
        self.omitted = OmittedValues()
        self._revealed = RevealedValues()
        # What was masked in a tool's exception. The agent may well record that message itself.
        self._raised = OmittedValues("[masked:from-error]")
        self._found: dict[FoundValue, None] = {}
        self._known: KnownSecrets | None = None

    def join(self, other: "Masker") -> None:
        """From now on both mask what either has met."""
        other.learn_from(self)
        self.omitted, self._found = other.omitted, other._found
        self._revealed, self._raised = other._revealed, other._raised

    def learn_from(self, other: "Masker") -> None:
        if other._found is not self._found:
            self.omitted.update(other.omitted)
            self._revealed.update(other._revealed)
            self._raised.update(other._raised)
            self._found.update(other._found)

    def is_quick(self, *payloads: str | bytes | Raw | None) -> bool:
        """Whether masking these takes too little time to hold up a call."""
        if sum(len(one) for one in payloads if one is not None) > _QUICK_BYTES:
            return False
        texts = [text for one in payloads for text in _Payload.of(one).texts()]
        if rule_loader.is_loaded:
            return len(_credential_names(b" ".join(texts).lower())) <= _QUICK_CREDENTIAL_NAMES
        return not (self._found or self.omitted or any(map(_may_hold_secret, texts)))

    def masked(
        self, *payloads: Any, reveal: Collection[str] = (), hurry: bool = False
    ) -> list[Any]:
        """Return text, bytes or JSON values in the same form. What cannot be masked is dropped.

        With `hurry` it may raise `NotQuick`.
        """
        try:
            encoded = list(map(_Payload.of, payloads))
            if self.omitted:
                encoded = [one.rewritten(self.omitted.mask_bytes) for one in encoded]
            for one in encoded:
                if reveal and one.form is Raw:
                    self._revealed.add(decode_exactly(one.data), reveal)
            if swaps := self._revealed.placeholders():
                encoded = [one.rewritten(swaps[0]) for one in encoded]
            if known := self._secrets([text for one in encoded for text in one.texts()], hurry):
                encoded = [one.rewritten(partial(_without_secrets, known)) for one in encoded]
            return [(one.rewritten(swaps[1]) if swaps else one).value() for one in encoded]
        except NotQuick:
            raise
        except Exception:
            logger.exception("a payload is left out, because it could not be masked")
            return [_NOT_STORED] * len(payloads)

    def note_error(self, message: str, masked: str) -> None:
        """Remember the secrets that masking took out of a tool's exception."""
        quoted = self.omitted.quoted_in(message)
        if self._known:
            quoted += [message[start:end] for _, start, end in self._known.find(message)]
        for value in filter(is_distinctive, quoted):
            if value not in masked:
                self._raised.add(value)

    def without_raised(self, fields: Fields) -> Fields:
        """Mask what `note_error` remembers in a step that the agent wrote, and nothing else."""
        masked = dict(fields)
        for name, value in fields.items() if self._raised else ():
            with suppress(TypeError, ValueError, RecursionError):  # Storing it reports the cause.
                before = _Payload.of(value)
                if (after := before.rewritten(self._raised.mask_bytes)) != before:
                    masked[name] = (
                        decode_exactly(after.data) if after.form is Raw else after.value()
                    )
        return masked

    def _secrets(self, texts: list[bytes], hurry: bool) -> "KnownSecrets | None":
        """The secrets in these texts, and those that are remembered."""
        if not (self._found or any(map(_may_hold_secret, texts))):
            return None
        rule_loader.wait()
        from tracekeep.ledger.records.screening import secrets_in
        from tracekeep.secrets.found import FoundValue
        from tracekeep.secrets.known import KnownSecrets

        new, remembered, known = secrets_in(texts), self._found, self._known
        omitted = [FoundValue(value, "omitted") for value in self.omitted.distinctive]
        found = new.union(list(remembered), omitted)
        if not found:
            return None
        remembered.update(dict.fromkeys(new))
        for oldest in list(remembered)[:-_MOST_REMEMBERED]:
            remembered.pop(oldest, None)
        if known is None or known.found_values != found:
            if hurry:
                raise NotQuick
            known = self._known = KnownSecrets(found)
        return known


class _Payload(NamedTuple):
    data: bytes
    form: type[str | bytes | Raw]
    encoding: str | None = None  # Of bytes that were UTF-16. `data` holds them as UTF-8.

    @classmethod
    def of(cls, value: Any) -> "_Payload":
        if isinstance(value, str):
            return cls(value.encode(errors="backslashreplace"), str)
        if not isinstance(value, bytes):
            return cls(encode_json(value), Raw)
        for encoding, high_bytes in (("utf-16-le", value[1::2]), ("utf-16-be", value[::2])):
            if value.startswith("\ufeff".encode(encoding)) or high_bytes.count(0) > len(value) / 4:
                with suppress(UnicodeError):
                    text = value.decode(encoding)
                    if "\0" not in text:
                        return cls(text.encode(), bytes, encoding)
        return cls(value, bytes)

    def value(self) -> str | bytes | Raw:
        if self.form is str:
            return self.data.decode()
        if self.encoding:
            return self.data.decode().encode(self.encoding)
        return Raw(self.data) if self.form is Raw else self.data

    def texts(self) -> list[bytes]:
        """What to search: the payload, and any bytes inside a JSON one."""
        inner = _BASE64_STRING.findall(self.data) if self.form is Raw else ()
        decoded = filter(None, map(_decoded_text, inner))
        return [one for one in (self.data, *decoded) if not _is_binary(one)]

    def rewritten(self, mask: Rewrite) -> "_Payload":
        """`mask` takes some bytes and whether they are JSON."""

        def in_base64(match: re.Match[bytes]) -> bytes:
            text = _decoded_text(match[1])
            return match[0] if (masked := mask(text, False)) == text else b'"' + b64encode(masked)

        if self.form is Raw:
            return self._replace(data=mask(_BASE64_STRING.sub(in_base64, self.data), True))
        return self._replace(data=mask(self.data, False))


def _without_secrets(known: "KnownSecrets", data: bytes, _is_json: bool) -> bytes:
    from tracekeep.ledger.records.screening import masked

    return data if _is_binary(data) else masked(data, known)


def _decoded_text(base64: bytes) -> bytes:
    """Empty unless it is the base64 of UTF-8, which a word or an id hardly ever is."""
    try:
        return a2b_base64(base64).decode().encode()
    except ValueError:
        return b""


def _is_binary(data: bytes) -> bool:
    """Images and archives are full of what only looks random. Text in any encoding is not."""
    return b"\0" in data and data.decode(errors="replace").count("\ufffd") > len(data) / 20
