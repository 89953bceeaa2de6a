"""Asking the runtimes whose a file is: first the owner of its folder, and then the others."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePath
from typing import Any, BinaryIO, NamedTuple

from tracekeep.evidence import files
from tracekeep.evidence.archive import Label
from tracekeep.evidence.capture import FoundFile
from tracekeep.evidence.files import MAX_RECORD_BYTES, is_compressed, is_whole_json, open_decoded
from tracekeep.folder import printable
from tracekeep.runtimes.base import KEPT, OUTPUT, SIDE, TRACE, Claim, Runtime
from tracekeep.runtimes.decoding import objects_in, recover
from tracekeep.runtimes.faults import RuntimeFaultError
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.discovery import is_only_kept, may_be_database
from tracekeep.sync.keeping import Fate, fate_of, holds_traces, ids_in
from tracekeep.sync.places import Places, Spot, native_place, spot_in_home, spots_of

# How far into a file to look for a line that some runtime claims.
_MOST_UNCLAIMED_LINES = 1000
_HEAD_BYTES = 1 << 16
_TEXT_HEAD_BYTES = 256
_INDENTED = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{\r?\n").match


Claimed = tuple[Runtime, Claim]


class Skipped(NamedTuple):
    reason: str


class _Claims:
    """Asks runtimes about one file. A fault in one costs only the files that may be its own."""

    def __init__(self, path: str) -> None:
        self.path, self.decoded = path, PurePath(path[:-4] if is_compressed(path) else path)
        self._faults: dict[str, RuntimeFaultError] = {}
        self._claimants: set[str] = set()

    def ask(self, asked: Iterable[Runtime], method: str, *arguments: Any) -> list[Claimed]:
        claims = []
        for runtime in asked:
            try:
                if claim := getattr(runtime, method)(*arguments):
                    claims.append((runtime, claim))
                    self._claimants.add(runtime.name)
            except RuntimeFaultError as fault:
                self._faults.setdefault(runtime.name, fault)
        return claims

    def raise_faults(self) -> None:
        """Raise the fault of a runtime that claimed the file, or any fault if none did."""
        for name, fault in self._faults.items():
            if name in self._claimants or not self._claimants:
                raise fault

    def best(self, owners: list[Runtime]) -> Claimed | None:
        """In a runtime's own folder, another gets a file only by naming its Session."""
        own = self._among(owners, are_owners=True) if owners else None
        if own and (own[1].key is not None or own[1].kind != TRACE):
            return own
        other = self._among([each for each in runtimes().values() if each not in owners])
        if other and other[1].key is not None:
            return other
        return own or next(iter(self.ask(owners, "claim_unknown", self.decoded)), other)

    def _among(self, asked: list[Runtime], are_owners: bool = False) -> Claimed | None:
        for runtime, claim in self.ask(asked, "claim_path", self.decoded):
            if are_owners or claim.told_by is None or _has_any(self.path, claim.told_by):
                return runtime, claim
        for head in () if self.decoded.suffix == ".jsonl" else _heads(self.path, asked):
            for runtime, claim in self.ask(asked, "claim_document", head):
                return runtime, claim._replace(document=True)
        if writers := [each for each in asked if each.project_file]:
            with open_decoded(self.path) as stream:
                for claimed in self.ask(writers, "claim_text", stream.read(_TEXT_HEAD_BYTES)):
                    return claimed
        unnamed, unclaimed = None, 0
        for _, claims in self.by_line(asked):
            for claimed in claims:
                if claimed[1].key is not None:
                    return claimed
                unnamed = unnamed or claimed
            unclaimed += not claims
            if unclaimed > _MOST_UNCLAIMED_LINES:
                break
        return unnamed

    def by_line(self, asked: list[Runtime]) -> Iterator[tuple[int, list[Claimed]]]:
        with open_decoded(self.path) as stream:
            for size, objects in _objects_by_line(stream):
                answers = (self.ask(asked, "claim_line", each, self.decoded) for each in objects)
                yield size, [claimed for claims in answers for claimed in claims]


def identify(path: str, signature: str, places: Places) -> FoundFile | Skipped:
    if may_be_database(path):  # It may hold credentials, so it is never kept as a mere file.
        damaged = "damaged: it does not start as a database does"
        return Skipped("empty" if _is_blank(path) else damaged)
    spots = spots_of(path, places)
    spot = spots[0] if spots else None
    if spot and is_only_kept(path, spot):
        return _kept(path, signature, spot)
    claims = _Claims(path)
    if is_compressed(path):
        spots = spots_of(str(claims.decoded), places)
    found = claims.best([each.runtime for each in spots])
    claims.raise_faults()
    if found is None or (found[1].key is None and found[1].kind == TRACE):
        spot = spot or spot_in_home(path, places)
        is_kept = spot is not None and fate_of(spot) is Fate.KEPT and not _is_blank(path)
        if spot and is_kept and not _may_become_a_trace(path, spot):
            return _kept(path, signature, spot)
    if found is None or (found[1].key is None and found[1].kind != SIDE and _is_blank(path)):
        return Skipped(_why_not(path))
    runtime, claim = found[0], found[0].complete_claim(found[1], claims.decoded, _object_at)
    name = printable(claim.name or claims.decoded.name)
    label = Label(runtime.name, claim.key, claim.kind, _framing(claim), name, claim.started_at)
    place = native_place(runtime, str(claims.decoded), places)
    by_name = claim.document and claim.name is not None
    return FoundFile(path, signature, place, label, claim.kind == OUTPUT, by_name, claim.supersedes)


def _has_any(path: str, members: tuple[str, ...]) -> bool:
    with open_decoded(path) as stream:
        start = stream.read(_HEAD_BYTES)
    return any(f'"{member}"'.encode() in start for member in members)


def _object_at(path: PurePath) -> dict[str, Any]:
    if os.path.isfile(path):  # Opening a pipe would wait.
        with suppress(OSError), open(path, "rb") as stream:
            return next(iter(_lone_object(stream.read(MAX_RECORD_BYTES))), {})
    return {}


def _framing(claim: Claim) -> str:
    if claim.is_list or claim.as_rows:
        return files.ROWS
    return files.WHOLE if claim.kind == SIDE else files.DOCUMENT if claim.document else files.LINES


def _kept(path: str, signature: str, spot: Spot) -> FoundFile:
    """Its Session is found later, by the writer."""
    place = spot.place[:-4] if is_compressed(path) else spot.place
    framing = files.LINES if place.endswith((".jsonl", ".ndjson")) else files.WHOLE
    label = Label(spot.runtime.name, None, KEPT, framing, printable(place), None)
    return FoundFile(path, signature, place, label, by_name=True)


def _may_become_a_trace(path: str, spot: Spot) -> bool:
    """One that is named like a trace may be half written, or of a release that we cannot read."""
    name = os.path.basename(path)
    if not holds_traces(spot):
        return False
    if spot.runtime.layout:
        return True
    is_lines = ".jsonl" in name
    return is_lines and bool(ids_in(spot.runtime, name) or name.startswith("agent-"))


def claims_by_line(path: str) -> Iterator[tuple[int, list[Claimed]]]:
    """Each whole line's size in bytes, and who claims the file by it."""
    claims = _Claims(path)
    yield from claims.by_line(list(runtimes().values()))
    claims.raise_faults()


def _heads(path: str, asked: list[Runtime]) -> Iterator[dict[str, Any]]:
    """The object up to its history, which is enough for one that is cut short. Then all of it."""
    names = "|".join(sorted({re.escape(each.history_member) for each in asked}))
    with open_decoded(path) as stream:
        start = stream.read(_HEAD_BYTES)
        if history := re.search(rf'"(?:{names})"\s*:'.encode(), start):
            yield from _lone_object(start[: history.end()] + b"[]}")
        if history or _INDENTED(start):
            yield from _lone_object(start + stream.read(MAX_RECORD_BYTES))


def _lone_object(text: bytes) -> list[dict[str, Any]]:
    try:
        objects, damaged = recover(text)
    except RecursionError:
        return []
    return [] if damaged else objects


def _objects_by_line(stream: BinaryIO) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        size = len(line)
        if size > MAX_RECORD_BYTES:
            while line and not line.endswith(b"\n"):
                size += len(line := stream.readline(1 << 20))
        if not line.endswith(b"\n") and not is_whole_json(line):
            return
        yield size, objects_in(line)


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
