"""The likely credentials in the whole archive and the ledger: also where no Item shows them."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from zstandard import ZstdError

from tracekeep.database import snapshot, store_errors
from tracekeep.errors import DamagedError, MissingStoreError, NoIndexError
from tracekeep.evidence.copying import checked_archive
from tracekeep.evidence.losses import losses
from tracekeep.evidence.store import Evidence
from tracekeep.folder import EVIDENCE_FILE, INDEX_FILE, printable
from tracekeep.ledger import LedgerReader
from tracekeep.ledger.records.content import content_refs
from tracekeep.model.ids import FIRST_LEDGER_RECORD, native_id_of
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked import parts
from tracekeep.query.scope import check_origin
from tracekeep.secrets.detection import MARK
from tracekeep.secrets.found import FoundValue, findings_in, found_values_of, suspects
from tracekeep.secrets.known import KnownSecrets
from tracekeep.secrets.masking import mask
from tracekeep.sync.report import FileProblem

# In characters before a secret: those that are shown, and those that are masked before that cut.
_CONTEXT, _MASKED_CONTEXT = 48, 1000
_VENDOR_PREFIX = re.compile(r"[a-z]{2,6}[_-](?=[a-z0-9_-]*[A-Z])(?=.{20})").match


class Occurrence(Struct):
    # None in a half-written last line, which is no Record yet, and in a path or metadata.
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


class _Seen(NamedTuple):
    record_id: int | None
    rule: str
    value: str
    before: str
    found_values: list[FoundValue]


_Found = list[_Seen]
_Place = tuple[str, str | None, str]  # Runtime, Session and locator.


def find_secrets(
    folder: Path, reveal: bool, origin: str | None, progress: Callable[[int, int], None] | None
) -> SecretsReport:
    try:
        with Evidence(folder) as evidence, evidence.snapshot():
            if not evidence.exists:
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
    seen: set[tuple[str, object]] = set()
    salt = evidence.header.store_id
    scanned = _in_archive(evidence, origin, report, progress)
    archived = ((_place(evidence, source_id), found) for source_id, found in scanned)
    is_own = origin is None or origin.lower() == evidence.origin.lower()
    if origin is not None and not is_own:
        check_origin(origin, {source.origin for source in evidence.sources()})
    in_ledger = _in_ledger(folder, report) if is_own else ()
    in_index = _in_index(folder, evidence, origin, report)
    found_values: set[FoundValue] = set()
    for place, found in chain(archived, in_ledger, in_index):
        for record_id, rule, value, before, values in found:
            found_values.update(values)
            if value not in by_value:
                name = sha256(f"{salt}{value!a}".encode()).hexdigest()[:10]
                hint = prefix[0] if (prefix := _VENDOR_PREFIX(value)) else ""
                shown = value if reveal else None
                by_value[value] = Secret(name, rule, hint, len(value), before, [], shown)
            # An Item repeats its Record, and a Session's names repeat one of its Records.
            if (value, record_id or place[:2]) not in seen:
                seen |= {(value, record_id), (value, place[:2])}
                by_value[value].occurrences.append(Occurrence(record_id, *place))
    known = KnownSecrets(found_values)
    for secret in by_value.values():
        _mask_surroundings(secret, known)
    # A vendor's pattern is surer than a name beside a value.
    report.secrets = sorted(by_value.values(), key=lambda each: each.rule.startswith("assigned"))
    return report


def _mask_surroundings(secret: Secret, known: KnownSecrets) -> None:
    """The words before one secret, and its files' paths, may repeat another."""
    lead = mask(secret.context, known.find)[-_CONTEXT:].rpartition("\n")[2]
    secret.context = lead.lstrip() + MARK.format(secret.rule)
    for each in secret.occurrences:
        each.locator = known.mask_name(each.locator)


def _place(evidence: Evidence, source_id: int) -> _Place:
    source, locator = evidence.source(source_id), printable(evidence.path_of(source_id))
    return source.runtime, source.key and native_id_of(source.key), locator


def _in_index(
    folder: Path, evidence: Evidence, origin: str | None, report: SecretsReport
) -> Iterator[tuple[_Place, _Found]]:
    """Damage to the index must not withhold what the archive shows."""
    path = folder / INDEX_FILE
    try:
        with store_errors(path):
            yield from _in_readable_index(folder, evidence, origin)
    except (DamagedError, ZstdError):
        problem = "is damaged, so not all Items were searched. Run `tracekeep rebuild`."
        report.failed.append(FileProblem(printable(str(path)), problem))


def _in_readable_index(
    folder: Path, evidence: Evidence, origin: str | None
) -> Iterator[tuple[_Place, _Found]]:
    """In what readers made of the Records, and in Sessions' paths and metadata."""
    with suppress(NoIndexError), closing(IndexReader(folder)) as index, snapshot(index):
        rows: list[Any] = index.execute(
            """SELECT session_id, runtime, native_id,
                (SELECT locator FROM _sources WHERE session_id = s.session_id)
            FROM _sessions AS s WHERE ?1 IS NULL OR origin = ?1 COLLATE NOCASE""",
            (origin,),
        ).fetchall()
        places = {session_id: tuple(place) for session_id, *place in rows}
        for session_id, _, names in parts.described(index, evidence, list(places)):
            for part in chain(parts.indexed(index, session_id), [names]):
                if found := _secrets_in(part.read()):
                    yield places[session_id], found


def _in_ledger(folder: Path, report: SecretsReport) -> Iterator[tuple[_Place, _Found]]:
    """In its records, and in the content that they cite."""
    try:
        with LedgerReader(folder) as ledger:
            for record in ledger.records():
                # The log's own records, such as seals, are hashes.
                if record.body is None or record.is_notice:
                    continue
                cited = {
                    ref["sha256"] for ref in content_refs(msgspec.json.decode(record.body)).values()
                }
                held = [
                    record.body,
                    *(ledger.content(record.agent_id, each) or b"" for each in cited),
                ]
                report.records += 1
                report.bytes += sum(map(len, held))
                if found := _secrets_in(
                    [(FIRST_LEDGER_RECORD + record.sequence, each) for each in held]
                ):
                    session = f"{record.agent_id}/{record.session_id}"
                    yield ("ledger", session, f"ledger:{session}"), found
    except (DamagedError, MissingStoreError) as error:
        report.failed.append(FileProblem(printable(str(error.path)), printable(str(error))))


def _in_archive(
    evidence: Evidence,
    origin: str | None,
    report: SecretsReport,
    progress: Callable[[int, int], None] | None,
) -> Iterator[tuple[int, _Found]]:
    sources = [
        s for s in evidence.sources() if origin is None or s.origin.lower() == origin.lower()
    ]
    firsts = evidence.frame_ids(sources)
    report.failed += [FileProblem(*loss) for loss in losses(evidence)]
    threads = min(os.cpu_count() or 1, 8)
    pending: deque[tuple[int, Future[_Found]]] = deque()
    with ThreadPoolExecutor(threads) as pool:  # The scanner releases the interpreter's lock.
        for done, first in enumerate(firsts, 1):
            frame = evidence.frame(first)
            records = parts.records(evidence, first)
            report.records += len(frame.sizes) - len(frame.holes)
            report.bytes += sum(len(record) + 1 for _, record in records)
            pending.append((frame.source_id, pool.submit(_secrets_in, records)))
            while len(pending) > (threads if done < len(firsts) else 0):
                source_id, scanning = pending.popleft()
                if found := scanning.result():
                    yield source_id, found
            if progress:
                progress(done, len(firsts))
    for each in evidence.with_tails(sources):
        yield each.source_id, _secrets_in([(None, evidence.tail(each.generation_id))])


def _secrets_in(documents: parts.Documents) -> _Found:
    return [
        _Seen(
            documents[at][0],
            finding.rule,
            _encodable(text[finding.start : finding.end]),
            _encodable(text[max(finding.start - _MASKED_CONTEXT, 0) : finding.start]),
            list(found_values_of(text, finding)),
        )
        for at in suspects([document for _, document in documents])
        for text, finding in findings_in(documents[at][1])
    ]


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
