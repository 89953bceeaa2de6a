"""Telling whose a file is, from its content."""

import codecs
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import Any, BinaryIO

import msgspec

from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import Sighting
from tracekeep.evidence.files import (
    DOCUMENT,
    LINES,
    MAX_RECORD_BYTES,
    WHOLE,
    is_compressed,
    is_whole_json,
    open_decoded,
)
from tracekeep.folder import printable
from tracekeep.runtimes.base import OUTPUT, SIDE, Claim, Runtime
from tracekeep.runtimes.decoding import recover
from tracekeep.runtimes.faults import RuntimeFaultError
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.discovery import is_database
from tracekeep.sync.places import Places, native_place

# How far into a file to look for a line that some runtime claims.
_MOST_UNCLAIMED_LINES = 1000
_decode = msgspec.json.Decoder(dict[str, Any]).decode
_HEAD_BYTES = 1 << 16
_INDENTED = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{\r?\n").match
_MESSAGES = re.compile(rb'"messages"\s*:').search


Claimed = tuple[Runtime, Claim]


class _Hearing:
    """Asks every runtime about one file. One's fault costs only the files that may be its own."""

    def __init__(self) -> None:
        self._faults: dict[str, RuntimeFaultError] = {}
        self._claimants: set[str] = set()

    def ask(self, method: str, *arguments: Any) -> list[Claimed]:
        claims = []
        for name, runtime in runtimes().items():
            try:
                if claim := getattr(runtime, method)(*arguments):
                    claims.append((runtime, claim))
                    self._claimants.add(name)
            except RuntimeFaultError as fault:
                self._faults.setdefault(name, fault)
        return claims

    def close(self, owner: Runtime | None = None) -> None:
        """Raise the fault of a runtime whose file this is, or any if it seems to be nobody's."""
        owners = self._claimants | ({owner.name} if owner else set())
        for name, fault in self._faults.items():
            if name in owners or not owners:
                raise fault


def identify(path: str, signature: str, places: Places) -> Sighting | str:
    """The file's label, or why it is passed over."""
    if is_database(path):  # It may hold credentials, so it is never kept as a mere file.
        return "empty" if _is_blank(path) else "damaged: it does not start as a database does"
    decoded = PurePath(path[:-4] if is_compressed(path) else path)
    hearing = _Hearing()
    framing, found = LINES, next(iter(hearing.ask("claim_path", decoded)), None)
    if found is None and (found := _as_document(hearing, path, decoded)):
        framing = DOCUMENT
    found = found or _by_content(hearing, path, decoded) or _by_folder(decoded, places)
    hearing.close(found[0] if found else None)
    if found is None or (found[1].key is None and found[1].kind != SIDE and _is_blank(path)):
        return _why_not(path)
    runtime, claim = found
    name = printable(claim.name or decoded.name)
    framing = WHOLE if claim.kind == SIDE else framing
    label = Label(runtime.name, claim.key, claim.kind, framing, name, claim.started_at)
    place = native_place(runtime, str(decoded), places)
    return Sighting(path, signature, place, label, accumulates=claim.kind == OUTPUT)


def _as_document(hearing: _Hearing, path: str, decoded: PurePath) -> Claimed | None:
    if decoded.suffix == ".jsonl":
        return None
    answers = (hearing.ask("claim_document", head) for head in _heads(path))
    return next((claims[0] for claims in answers if claims), None)


def _heads(path: str) -> Iterator[dict[str, Any]]:
    """The object up to its messages, which also names one that is cut short. Then all of it."""
    with open_decoded(path) as stream:
        start = stream.read(_HEAD_BYTES)
        if messages := _MESSAGES(start):
            yield from _lone_object(start[: messages.end()] + b"[]}")
        if messages or _INDENTED(start):
            yield from _lone_object(start + stream.read(MAX_RECORD_BYTES))


def _lone_object(text: bytes) -> list[dict[str, Any]]:
    try:
        objects, damaged = recover(text)
    except RecursionError:
        return []
    return [] if damaged else objects


def _by_content(hearing: _Hearing, path: str, decoded: PurePath) -> Claimed | None:
    unnamed, unclaimed = None, 0
    with open_decoded(path) as stream:
        for _, claims in _ask_by_line(hearing, stream, decoded):
            for claimed in claims:
                if claimed[1].key is not None:
                    return claimed
                unnamed = unnamed or claimed
            unclaimed += not claims
            if unclaimed > _MOST_UNCLAIMED_LINES:
                break
    return unnamed


def claims_by_line(stream: BinaryIO, path: PurePath) -> Iterator[tuple[int, list[Claimed]]]:
    """Each whole line's size in bytes, and who claims the file by it."""
    hearing = _Hearing()
    yield from _ask_by_line(hearing, stream, path)
    hearing.close()


def _ask_by_line(
    hearing: _Hearing, stream: BinaryIO, path: PurePath
) -> Iterator[tuple[int, list[Claimed]]]:
    for size, objects in _objects_by_line(stream):
        yield size, [each for line in objects for each in hearing.ask("claim_line", line, path)]


def _objects_by_line(stream: BinaryIO) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        size = len(line)
        if size > MAX_RECORD_BYTES:
            while line and not line.endswith(b"\n"):
                size += len(line := stream.readline(1 << 20))
        if not line.endswith(b"\n") and not is_whole_json(line):
            return
        try:
            try:
                yield size, [_decode(line)]
            except (msgspec.DecodeError, UnicodeDecodeError):
                yield size, recover(line)[0]
        except RecursionError:
            yield size, []


def _by_folder(path: PurePath, places: Places) -> Claimed | None:
    """What a runtime wrote in its own folder is kept, even if no line of it is understood."""
    if path.suffix == ".json":  # Half written, most likely, and no file of lines.
        return None
    owners = (each for each in runtimes().values() if native_place(each, str(path), places))
    owners = (each for each in owners if not each.tables)
    return next(((runtime, Claim(None)) for runtime in owners), None)


def _is_blank(path: str) -> bool:
    with open_decoded(path) as stream:
        return not stream.read(1)


def _why_not(path: str) -> str:
    with open_decoded(path) as stream:
        start = stream.read(1 << 16)
    if not start.strip():
        cut_short = is_compressed(path) and os.path.getsize(path)
        return "nothing decompresses from it: it may be cut short" if cut_short else "empty"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "saved as UTF-16, where traces are UTF-8"
    if _INDENTED(start) and b"}" not in start:
        return "it is unfinished"
    if b"\n" not in start and start.startswith(b"{") and not is_whole_json(start):
        return "its first line is unfinished"
    return _advice(path) or "not a trace of a known runtime"


def _advice(path: str) -> str | None:
    with open_decoded(path) as stream:
        lines = [line for _, objects in islice(_objects_by_line(stream), 10) for line in objects]
    return next(filter(None, (r.advice(line) for line in lines for r in runtimes().values())), None)
