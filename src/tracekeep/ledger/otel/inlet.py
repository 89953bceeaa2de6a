"""`Ledger.spans`: the way in for spans, the same on a store and on a server."""

import logging
import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import msgspec

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError
from tracekeep.ledger.accounts.account import Account
from tracekeep.ledger.client.backend import Backend
from tracekeep.ledger.client.spool import SPANS, Spool, files_in
from tracekeep.ledger.client.wire import WaitingTrace
from tracekeep.ledger.otel import files, otlp_json
from tracekeep.ledger.otel.cycles import Signers
from tracekeep.ledger.otel.intake import GRACE, Intake
from tracekeep.ledger.otel.masking import SpanMasker
from tracekeep.ledger.otel.span import Received, Span, by_trace, encode_span
from tracekeep.ledger.records import limits

if TYPE_CHECKING:
    from tracekeep.ledger.client.remote import Remote

logger = logging.getLogger("tracekeep.ledger")

_REQUEST_SPANS = 512
_REQUEST_TRACES = 10_000
_MOST_REASONS = 100
_decode_spans = msgspec.json.Decoder(list[Span]).decode


class Inlet:
    def __init__(self, backend: Backend, signers: Signers, spool: Spool) -> None:
        self._spool = spool
        self._target: Intake | Remote = (
            Intake(backend.log, backend.owner, signers)
            if isinstance(backend, Account)
            else cast("Remote", backend)
        )

    def append(self, otlp: bytes | Iterable[bytes], *, dry_run: bool = False) -> Received:
        """Store the spans of an OTLP file, given whole or in chunks. None is left waiting."""
        received, masker = Received(), SpanMasker()
        traces: set[str] = set()
        try:
            for place, batch in files.read_file([otlp] if isinstance(otlp, bytes) else otlp):
                if isinstance(batch, InvalidInputError):
                    _refuse(received, place, [str(batch)])
                    continue
                masked = masker.masked(batch.spans)
                _refuse(received, place, batch.refusals + masked.refusals)
                received.accepted += len(masked.spans)
                if not dry_run:
                    self.send(masked.spans)
                    traces.update(span.trace_id for span in masked.spans)
        except InvalidInputError as error:  # What came before the fault is stored.
            _refuse(received, "the file", [str(error)])
        if traces:
            self.release(traces=traces)
        return received

    def send(self, masked: Sequence[Span]) -> None:
        if isinstance(self._target, Intake):
            self._target.take(masked)
        else:
            for part in _requests(masked):
                self._target.send_spans(otlp_json.write_request(part))

    def release(self, *, grace: int = GRACE, traces: Collection[str] = ()) -> None:
        """Write these traces as they stand, and those that have waited long enough."""
        if isinstance(self._target, Intake):
            self._target.release(grace=grace, traces=traces)
            return
        named = list(traces)  # A server sees to the others itself.
        for start in range(0, len(named), _REQUEST_TRACES):
            self._target.release_spans(named[start : start + _REQUEST_TRACES])

    def waiting(self) -> list[WaitingTrace]:
        target = self._target
        return target.waiting() if isinstance(target, Intake) else target.waiting_spans()

    def spool(self, masked: Sequence[Span]) -> None:
        name = f"{self._spool.prefix}-{time.time_ns():020}-{os.urandom(4).hex()}{SPANS}"
        self._spool.folder.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(self._spool.folder / name) as draft:
            draft.write_bytes(encode_span(masked))

    def spooled(self) -> list[Path]:
        """The files of spans that wait for this ledger, oldest first."""
        return files_in(self._spool.folder, self._spool.prefix, SPANS)

    def flush(self) -> None:
        """Send what is spooled. Two processes may at once, since a span is stored only once."""
        for path in self.spooled():
            with suppress(FileNotFoundError):
                try:
                    self.send(_decode_spans(path.read_bytes()))
                except (msgspec.DecodeError, InvalidInputError) as error:
                    aside = path.rename(path.with_suffix(f"{SPANS}-refused"))
                    logger.error("the spans in %s were not taken: %s", aside, error)
                else:
                    path.unlink()


def _refuse(received: Received, place: str, reasons: list[str]) -> None:
    received.refused += len(reasons)
    room = _MOST_REASONS - len(received.reasons)
    received.reasons += [f"{place}: {reason}" for reason in reasons[:room]]


def _requests(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """In the order in which they ended, so that a root never overtakes its children."""
    part: list[Span] = []
    size = 0
    for own in by_trace(spans).values():
        for span in sorted(own, key=lambda span: (span.is_root, span.end_time_unix_nano)):
            length = len(encode_span(span))
            if part and (len(part) == _REQUEST_SPANS or size + length > limits.REQUEST_BYTES):
                yield part
                part, size = [], 0
            part.append(span)
            size += length
    if part:
        yield part
