"""A public Trace: a folder of static files, which follow from the proof among them."""

import logging
import os
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.ledger.errors import VerificationError
from tracekeep.ledger.public.first_format import score_and_page
from tracekeep.ledger.public.page import PAGE_FILE, SIGNATURE_FILE, page, page_fault, page_hash
from tracekeep.ledger.records.content import Fields
from tracekeep.ledger.records.limits import MIB
from tracekeep.ledger.scoring.model import VERSION as SCORE_VERSION
from tracekeep.ledger.scoring.model import Score
from tracekeep.ledger.scoring.scorer import Scorer
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.verifying.report import Fault
from tracekeep.ledger.verifying.verifier import Pinned, ProvenRecord, Sink, Verified, verify_lines

PUBLIC_PROOF = "trace.proof"
_FORMAT_FILE = "format"
_RECORDS_FILE = "records.jsonl"
_SCORE_FILE = "score.json"
_DERIVED = (_FORMAT_FILE, "checkpoint", _RECORDS_FILE, "anchors.json", _SCORE_FILE)
_FILES = (PUBLIC_PROOF, *_DERIVED, PAGE_FILE, SIGNATURE_FILE)
_FORMAT_NAME = b"tracekeep public trace"
# Derived files are compared with what is derived anew, so any change to them needs a new number
# here, and the code for this one has to stay. The page is signed instead, and is free to change.
_FORMAT = _FORMAT_NAME + f" 2, score {SCORE_VERSION}".encode()
_FIRST_FORMAT = _FORMAT_NAME + b" 1, score 1"
_FIRST_FORMAT_CAVEAT = (
    f"That {PAGE_FILE} and {_SCORE_FILE} are fair: in a folder of format 1 anyone may have chosen "
    "the name, and the figures ignore what is missing. `score --proof` has the worst case."
)
_LARGEST_PAGE = 16 * MIB

# Takes an agent's id, its Trace's size and a page's hash.
SignPage = Callable[[str, int, str], bytes | None]


def write_folder(
    folder: Path, lines: Iterable[bytes], keys: list[str], sign: SignPage
) -> list[Path]:
    """No file changes unless all are written. A folder that was not there may be left empty."""
    try:
        if not _format(folder).startswith(_FORMAT_NAME) and folder.exists() and _visible(folder):
            raise InvalidInputError(f"{folder} holds other files; give a new or empty folder")
        lines = iter(lines)
        header = next(lines, b"")  # An unknown agent fails here, before there is a folder.
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, Scorer() as scorer:
            # They take their places last to first, so a folder that was cut short has `format`.
            files = {name: _draft(stack, folder / name) for name in (PUBLIC_PROOF, *_FILES[:0:-1])}
            copied = _copied(chain([header], lines), files[PUBLIC_PROOF])
            listing = _Listing(files[_RECORDS_FILE].write)
            pinned = Pinned(list(map(Verifier.parse, keys)), partial=True)
            verified = verify_lines(copied, pinned, scorer, listing)
            scored = scorer.finish(verified)
            summaries = _summaries(verified, scored, _FORMAT) | _signed_page(verified, scored, sign)
            for name, data in summaries.items():
                files[name].write(data)
            for file in files.values():
                file.flush()
    except OSError as error:
        raise StoreError(f"cannot write {folder}: {error.strerror}") from error
    return [folder / name for name in _FILES]


def check_folder(
    folder: Path, lines: Iterable[bytes], pinned: Pinned, *sinks: Sink
) -> tuple[Verified, Score]:
    """Check the `lines` of its proof, that the other files follow from them, and the page."""
    if not (folder / PUBLIC_PROOF).is_file():
        raise InvalidInputError(f"{folder} is not a public Trace: it has no {PUBLIC_PROOF}")
    try:
        layout = _FIRST_FORMAT if _format(folder) == _FIRST_FORMAT else _FORMAT
        derived = (*_DERIVED, PAGE_FILE) if layout == _FIRST_FORMAT else _DERIVED
        with ExitStack() as stack, Scorer(by_origin=layout != _FIRST_FORMAT) as scorer:
            copies = {name: _Copy(stack, folder / name) for name in derived}
            listing = _Listing(copies[_RECORDS_FILE].expect)
            verified = verify_lines(lines, pinned, scorer, listing, *sinks)
            report = verified.report
            report.faults += _unfit(folder, verified)
            if not report.faults:
                scored = scorer.finish(verified)
                for name, data in _summaries(verified, scored, layout).items():
                    copies[name].expect_all(data)
                report.faults += filter(None, (copy.fault() for copy in copies.values()))
                if layout == _FIRST_FORMAT:
                    report.not_checked.insert(0, _FIRST_FORMAT_CAVEAT)
                else:
                    _check_page(folder, verified, pinned)
        known = (PUBLIC_PROOF, *derived) if PAGE_FILE in derived else _FILES
        if others := sorted(set(_visible(folder)) - set(known)):
            report.not_checked.insert(0, f"Other files in the folder: {', '.join(others)[:500]}.")
    except OSError as error:
        raise InvalidInputError(f"cannot read {error.filename}: {error.strerror}") from error
    if report.faults:
        report.fail()
        raise VerificationError(report)
    return verified, scored


def _signed_page(verified: Verified, scored: Score, sign: SignPage) -> dict[str, bytes]:
    html = page(verified, scored, _FILES).encode()
    signature = sign(scored.agent_id, scored.records, page_hash(html))
    if signature is None:
        logging.getLogger("tracekeep.ledger").warning(
            "The log's key is not at hand to sign %s, so the folder verifies only with --partial.",
            PAGE_FILE,
        )
    return {PAGE_FILE: html, SIGNATURE_FILE: b64encode(signature or b"") + b"\n"}


def _check_page(folder: Path, verified: Verified, pinned: Pinned) -> None:
    report, held = verified.report, []
    for name in (PAGE_FILE, SIGNATURE_FILE):
        if not (folder / name).is_file():
            report.faults.append(Fault("removed", f"{name} is missing"))
            return
        with open(folder / name, "rb") as file:
            held.append(file.read(_LARGEST_PAGE))
            if file.read(1):
                report.faults.append(Fault("edited", f"{name} is larger than any that is written"))
                return
    if pinned.keys is None:
        return
    fault = page_fault(held[0], held[1], verified.checkpoint, pinned.keys)
    if fault is None and not report.name_signed:  # The key that signed the page signed that too.
        report.faults.append(
            Fault("removed", f"the header of {PUBLIC_PROOF} has lost its signature")
        )
    elif fault is None:
        note = (
            f"That {PAGE_FILE} is fair: it is as it was exported. `score --proof` has the figures."
        )
        report.not_checked.append(note)
    elif fault.kind == "incomplete" and pinned.partial:
        report.lacks([fault])
    else:
        report.faults.append(fault)


def _unfit(folder: Path, verified: Verified) -> Iterator[Fault]:
    found = _format(folder)
    if verified.report.records != verified.report.tree_size:
        yield Fault("removed", f"{PUBLIC_PROOF} is not of the whole Trace")
    elif found.startswith(_FORMAT_NAME) and found not in (_FORMAT, _FIRST_FORMAT):
        yield Fault(
            "unverifiable",
            "the folder has a format that this release does not know; upgrade tracekeep, "
            f"or verify {PUBLIC_PROOF} alone",
        )


class _Listing:
    """A sink that gives each line of records.jsonl."""

    def __init__(self, take: Callable[[bytes], object]) -> None:
        self._take = take

    def record(self, record: ProvenRecord, fields: Fields | None) -> None:
        # Between JSON's tokens, where a line break is only white space.
        body = b"null" if record.body is None else record.body.translate(None, b"\r\n")
        self._take(
            b'{"position":%d,"record_id":"%s","logged_at":%d,"record":%s}\n'
            % (record.position, record.record_id.encode(), record.logged_at, body)
        )

    def content(self, sha256: str, data: bytes) -> None:
        pass


def _summaries(verified: Verified, scored: Score, layout: bytes) -> dict[str, bytes]:
    anchors = [
        {
            "kind": one.kind,
            "records": one.size,
            "checkpoint": one.checkpoint,
            "receipt": one.receipt,
        }
        for one in verified.anchors
    ]
    files = {
        _FORMAT_FILE: layout + b"\n",
        "checkpoint": verified.checkpoint.encode(),
        "anchors.json": _document({"anchors": anchors}),
    }
    if layout == _FORMAT:
        return files | {_SCORE_FILE: _document(scored)}
    first_score, first_page = score_and_page(verified, scored)
    return files | {_SCORE_FILE: _document(first_score), PAGE_FILE: first_page.encode()}


class _Copy:
    """Compares a file, line by line, as it was before Git or an editor on Windows had it."""

    def __init__(self, stack: ExitStack, path: Path) -> None:
        self._name = path.name
        self._file = stack.enter_context(path.open("rb", MIB)) if path.is_file() else None
        self._lines = 0
        self._differs = False

    def expect(self, line: bytes) -> None:
        if self._file and not self._differs:
            self._lines += 1
            found = self._file.readline(len(line) + len(BOM_UTF8) + 1)
            if found != line:
                found = found.removeprefix(BOM_UTF8) if self._lines == 1 else found
                self._differs = found.removesuffix(b"\n").removesuffix(b"\r") != line[:-1]

    def expect_all(self, data: bytes) -> None:
        for line in BytesIO(data):
            self.expect(line)

    def fault(self) -> Fault | None:
        if self._file is None:
            return Fault("removed", f"{self._name} is missing")
        if not self._differs:
            if all(rest.isspace() for rest in iter(partial(self._file.read, MIB), b"")):
                return None
            self._lines += 1
        return Fault("edited", f"{self._name} is not what {PUBLIC_PROOF} gives", line=self._lines)


def _draft(stack: ExitStack, path: Path) -> BinaryIO:
    draft = stack.enter_context(replacing(path))
    draft.chmod(0o644)  # A web server runs as someone else.
    return stack.enter_context(draft.open("wb", MIB))


def _copied(lines: Iterable[bytes], file: BinaryIO) -> Iterator[bytes]:
    for line in lines:
        file.write(line)
        yield line


def _format(folder: Path) -> bytes:
    if not (folder / _FORMAT_FILE).is_file():
        return b""
    with open(folder / _FORMAT_FILE, "rb") as file:
        return file.readline(200).removeprefix(BOM_UTF8).strip()


def _document(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def _visible(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if not name.startswith(".")]
