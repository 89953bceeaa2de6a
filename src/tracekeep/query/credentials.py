"""The likely credentials in the whole archive and the ledger: also where no Item shows them."""

import os
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import sha256
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from tracekeep.database import snapshot
from tracekeep.errors import DamagedError, MissingStoreError, NoIndexError
from tracekeep.evidence.checked import checked_archive
from tracekeep.evidence.losses import losses
from tracekeep.evidence.store import Evidence, StoredFrame
from tracekeep.folder import EVIDENCE_FILE, printable
from tracekeep.ledger import LedgerReader
from tracekeep.ledger.records.content import content_refs
from tracekeep.model.ids import FIRST_LEDGER_RECORD, native_id_of
from tracekeep.query.scope import check_origin
from tracekeep.secrets import Finding, find_in_record, mask
from tracekeep.secrets.detection import MARK, byte_spans
from tracekeep.sync.report import FileProblem

_CONTEXT = 48
_VENDOR_PREFIX = re.compile(r"[a-z]{2,6}[_-](?=[a-z0-9_-]*[A-Z])(?=.{20})").match


class Occurrence(Struct):
    # None in a half-written last line, which is no Record yet.
    record_id: int | None
    runtime: str
    session: str | None
    locator: str


class Secret(Struct, omit_defaults=True):
    # Names it in this data folder, and says nothing of it elsewhere.
    id: str
    rule: str
    # Its start, if that only names the vendor.
    hint: str
    length: int
    # The words before it where it was first seen, masked.
    context: str
    occurrences: list[Occurrence]
    # Only if asked for.
    value: str | None = None


class SecretsReport(Struct):
    secrets: list[Secret]
    records: int
    bytes: int
    # The damage that kept some Records from being searched.
    failed: list[FileProblem] = []


_Found = list[tuple[int | None, str, str, str]]  # Record id, rule, value and context.
_Place = tuple[str, str | None, str]  # Runtime, Session and locator.


def find_secrets(
    folder: Path, reveal: bool, origin: str | None, progress: Callable[[int, int], None] | None
) -> SecretsReport:
    try:
        with Evidence(folder) as evidence, snapshot(evidence.db):
            if not evidence.db.filename:
                raise NoIndexError(f"there is no archive in {folder} yet. Run `tracekeep sync`.")
            return _find(folder, evidence, reveal, origin, progress)
    except DamagedError:
        with checked_archive(folder / EVIDENCE_FILE, folder) as (evidence, _):
            return _find(folder, evidence, reveal, origin, progress)


def _find(
    folder: Path,
    evidence: Evidence,
    reveal: bool,
    origin: str | None,
    progress: Callable[[int, int], None] | None,
) -> SecretsReport:
    report = SecretsReport([], 0, 0)
    by_value: dict[str, Secret] = {}
    seen: set[tuple[str, int | None, _Place]] = set()
    salt = evidence.state()[0]
    scanned = _in_archive(evidence, origin, report, progress)
    archived = ((_place(evidence, source_id), found) for source_id, found in scanned)
    is_own = origin is None or origin.lower() == evidence.origin.lower()
    if origin is not None and not is_own:
        check_origin(origin, {source.origin for source in evidence.sources()})
    in_ledger = _in_ledger(folder, report) if is_own else ()
    for place, found in chain(archived, in_ledger):
        for record_id, rule, value, context in found:
            if value not in by_value:
                name = sha256(f"{salt}{value!a}".encode()).hexdigest()[:10]
                hint = prefix[0] if (prefix := _VENDOR_PREFIX(value)) else ""
                shown = value if reveal else None
                by_value[value] = Secret(name, rule, hint, len(value), context, [], shown)
            if (value, record_id, place) not in seen:
                seen.add((value, record_id, place))
                by_value[value].occurrences.append(Occurrence(record_id, *place))
    # A vendor's pattern is surer than a name beside a value.
    report.secrets = sorted(by_value.values(), key=lambda each: each.rule.startswith("assigned"))
    return report


def _place(evidence: Evidence, source_id: int) -> _Place:
    (source,) = evidence.sources("source_id = ?", source_id)
    locator = mask(printable(evidence.places(source_id)[0].path))
    return source.runtime, source.key and native_id_of(source.key), locator


def _in_ledger(folder: Path, report: SecretsReport) -> Iterator[tuple[_Place, _Found]]:
    try:
        yield from _in_readable_ledger(folder, report)
    except (DamagedError, MissingStoreError) as error:
        report.failed.append(FileProblem(printable(str(error.path)), printable(str(error))))


def _in_readable_ledger(folder: Path, report: SecretsReport) -> Iterator[tuple[_Place, _Found]]:
    """In its records, and in the content that they cite."""
    with LedgerReader(folder) as ledger:
        for record in ledger.records():
            # The log's own records, such as seals, are hashes.
            if record.body is None or record.is_notice:
                continue
            cited = {
                ref["sha256"] for ref in content_refs(msgspec.json.decode(record.body)).values()
            }
            parts = [record.body, *(ledger.content(record.agent_id, each) or b"" for each in cited)]
            report.records += 1
            report.bytes += sum(map(len, parts))
            record_id = FIRST_LEDGER_RECORD + record.sequence
            if found := [
                each for part in parts if byte_spans(part) for each in _in_record(record_id, part)
            ]:
                session = f"{record.agent_id}/{record.session_id}"
                yield ("ledger", session, f"ledger:{session}"), found


def _in_archive(
    evidence: Evidence,
    origin: str | None,
    report: SecretsReport,
    progress: Callable[[int, int], None] | None,
) -> Iterator[tuple[int, _Found]]:
    chosen = """(?1 IS NULL
        OR source_id IN (SELECT source_id FROM sources WHERE origin = ?1 COLLATE NOCASE))"""
    query = f"SELECT first_record_id FROM frames WHERE {chosen}"
    firsts = [first for (first,) in evidence.db.execute(query, (origin,))]
    report.failed += [FileProblem(*loss) for loss in losses(evidence)]
    threads = min(os.cpu_count() or 1, 8)
    pending: deque[tuple[int, Future[_Found]]] = deque()
    with ThreadPoolExecutor(threads) as pool:  # The scanner releases the interpreter's lock.
        for done, first in enumerate(sorted(firsts), 1):
            frame = evidence.frame(first)
            content = bytes(evidence.content(frame))
            report.records += len(frame.sizes) - len(frame.holes)
            report.bytes += len(content)
            pending.append((frame.source_id, pool.submit(_in_frame, frame, content)))
            while len(pending) > (threads if done < len(firsts) else 0):
                source_id, scanning = pending.popleft()
                if found := scanning.result():
                    yield source_id, found
            if progress:
                progress(done, len(firsts))
    tails = f"SELECT source_id, generation_id FROM generations WHERE tail NOT NULL AND {chosen}"
    for source_id, generation_id in evidence.db.execute(tails, (origin,)):
        yield source_id, _in_record(None, evidence.tail(generation_id))


def _in_frame(frame: StoredFrame, content: bytes) -> _Found:
    """Decoding is slow, so it is done only where the raw bytes look suspect."""
    spans, found = byte_spans(content), _Found()
    extents = frame.extents() if spans else []
    starts = [start for start, _ in extents]
    suspects: set[int] = set()
    for first, last in spans:
        suspects.update(range(bisect_right(starts, first) - 1, bisect_right(starts, last - 1)))
    for index in sorted(suspects):
        found += _in_record(frame.first_record_id + index, content[slice(*extents[index])])
    return found


def _in_record(record_id: int | None, content: bytes) -> _Found:
    found = _Found()
    previous: tuple[str, Finding] | None = None
    for text, finding in find_in_record(content):
        # The context stops at the secret before this one.
        floor = previous[1].end if previous and previous[0] is text else 0
        lead = text[max(finding.start - _CONTEXT, floor) : finding.start].rpartition("\n")[2]
        context = lead.lstrip() + MARK.format(finding.rule)
        value = text[finding.start : finding.end]
        found.append((record_id, finding.rule, _encodable(value), _encodable(context)))
        previous = text, finding
    return found


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
