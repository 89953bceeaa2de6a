"""Splitting the JSON that users bring into records, each with its exact bytes. No I/O."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.client.wire import Batch

Placed = tuple[str, bytes]

_SURROGATE = re.compile(rb"(?<=\\u)[dD](?=[89a-fA-F])")
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]', re.DOTALL)
_ENVELOPE = re.compile(rb'\s*\{\s*"records"\s*:')


def split_batch(body: bytes) -> Batch:
    """Read `{"records": […]}` without judging the records, so that a bad one fails alone."""
    try:
        return _decode(body)
    except InvalidInputError:
        # Half a surrogate pair, as from a string cut in JavaScript, stops the decoder. Hide
        # those to find where the records lie, then cut the records from the real bytes.
        masked = _SURROGATE.sub(b"0", body)
        batch, at = _decode(masked), 0
    for number, record in enumerate(batch.records):
        start = masked.index(bytes(record), at)
        at = start + len(record)
        batch.records[number] = msgspec.Raw(body[start:at])
    return batch


def line_groups(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield the lines that each chunk completes, without their newlines."""
    pieces: list[bytes] = []
    for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0], pieces = b"".join([*pieces, lines[0]]), []
            yield lines
        pieces.append(rest)
    if last := b"".join(pieces):
        yield [last]


def read_batches(chunks: Iterable[bytes]) -> Iterator[list[Placed]]:
    """Yield a file's records, each with its place, such as `line 3`.

    JSON Lines come as their chunks do, so a slow writer's records are not held back. The other
    forms are objects one after another, an array of them, and `{"records": […]}`.
    """
    groups = line_groups(chunks)
    opening: list[bytes] = []
    while not _filled(opening, 1) and (group := next(groups, None)):
        opening += group
    first = next((line for _, line in _filled(opening, 1)), b"")
    if first.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise InvalidInputError("the file is UTF-16; save it as UTF-8")
    if first.startswith((b"{", b"[")) and not _is_one_record(first):
        opening += chain.from_iterable(groups)
        try:
            documents = list(_documents(b"\n".join(opening).removeprefix(BOM_UTF8)))
        except InvalidInputError:
            rest = _filled(opening, 1)[1:]
            if not (rest and all(_is_one_record(line) for _, line in rest)):
                raise  # Unless these are JSON Lines after all, with a bad first one.
        else:
            yield documents
            return
    number = 1
    for lines in chain([opening], groups):
        if batch := _filled(lines, number):
            yield batch
        number += len(lines)


def _filled(lines: list[bytes], first_number: int) -> list[Placed]:
    stripped = enumerate((line.removeprefix(BOM_UTF8).strip() for line in lines), first_number)
    return [(f"line {number}", line) for number, line in stripped if line]


def _is_one_record(line: bytes) -> bool:
    return line.startswith(b"{") and line.endswith(b"}") and not _ENVELOPE.match(line)


def _documents(data: bytes) -> Iterator[Placed]:
    line = 1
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


def _decode(body: bytes) -> Batch:
    try:
        return msgspec.json.decode(body, type=Batch)
    except RecursionError:
        raise InvalidInputError("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInputError(f"not a valid list of records: {error}") from None
