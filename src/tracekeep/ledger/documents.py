"""Splitting the JSON that users bring into records, each with its exact bytes. No I/O."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

import msgspec

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.wire import Batch

T = TypeVar("T")

_SURROGATE = re.compile(rb"(?<=\\u)[dD](?=[89a-fA-F])")
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]', re.DOTALL)
_ENVELOPE = re.compile(rb'\s*\{\s*"records"\s*:')


def split_batch(body: bytes) -> Batch:
    """Read `{"records": […]}` without judging the records, so that a bad one fails alone."""
    try:
        return _decode(body, Batch)
    except InvalidInputError:
        # Half a surrogate pair, as from a string cut in JavaScript, stops the decoder. Hide
        # those to find where the records lie, then cut the records from the real bytes.
        masked = _SURROGATE.sub(b"0", body)
        batch, at = _decode(masked, Batch), 0
    for number, record in enumerate(batch.records):
        start = masked.index(bytes(record), at)
        at = start + len(record)
        batch.records[number] = msgspec.Raw(body[start:at])
    return batch


def read_records(lines: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield each record of a file with its place, such as `line 3`.

    JSON Lines are streamed. The other forms are objects one after another, an array of them,
    and `{"records": […]}`.
    """
    numbered = ((number, line) for number, line in enumerate(lines, 1))
    for number, line in numbered:
        if line.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise InvalidInputError("the file is UTF-16; save it as UTF-8")
        line = line.removeprefix(BOM_UTF8)
        if not line.strip():
            continue
        if _is_one_record(line) or not line.lstrip().startswith((b"{", b"[")):
            for at, text in chain([(number, line)], numbered):
                if text := text.removeprefix(BOM_UTF8).strip():
                    yield f"line {at}", text
        else:
            yield from _documents(b"".join([line, *(text for _, text in numbered)]), number)


def _is_one_record(line: bytes) -> bool:
    line = line.strip()
    return line.startswith(b"{") and line.endswith(b"}") and not _ENVELOPE.match(line)


def _documents(data: bytes, line: int) -> Iterator[tuple[str, bytes]]:
    depth = start = end = count = 0
    documents = []
    for token in _TOKEN.finditer(data):
        if token[0] in b"[{":
            start = start if depth else token.start()
            depth += 1
        elif token[0] in b"]}" and (depth := depth - 1) == 0:
            if data[end:start].strip():
                break
            documents.append((line + data.count(b"\n", end, start), data[start : token.end()]))
            line += data.count(b"\n", end, token.end())
            end = token.end()
    if rest := data[end:].lstrip():
        line += data.count(b"\n", end, len(data) - len(rest))
        raise InvalidInputError(f"line {line}: the JSON that starts here is cut short or malformed")
    for at, document in documents:
        if document.startswith(b"["):
            document = b'{"records":%s}' % document
        if _ENVELOPE.match(document):
            for record in split_batch(document).records:
                count += 1
                yield f"record {count}", bytes(record)
        else:
            yield f"line {at}", document


def _decode(body: bytes, expected: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=expected)
    except RecursionError:
        raise InvalidInputError("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInputError(f"not a valid list of records: {error}") from None
