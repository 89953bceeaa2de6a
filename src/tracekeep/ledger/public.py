"""A public Trace: a folder of static files, all of which follow from the proof among them."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.ledger.errors import VerificationError
from tracekeep.ledger.files import replacing
from tracekeep.ledger.proof_files import PUBLIC_PROOF, open_proof, save_proof
from tracekeep.ledger.public_page import page
from tracekeep.ledger.report import Fault
from tracekeep.ledger.scoring.model import VERSION as SCORE_VERSION
from tracekeep.ledger.scoring.scorer import score
from tracekeep.ledger.verifier import Opened

_FORMAT_FILE = "format"
_FORMAT_NAME = b"tracekeep public trace"
# Copies are compared with what is derived anew, so any change to that needs a new number here.
_FORMAT = _FORMAT_NAME + f" 1, score {SCORE_VERSION}".encode()


def write_folder(folder: Path, lines: Iterable[bytes], keys: list[str]) -> list[Path]:
    try:
        is_ours = (_read(folder / _FORMAT_FILE) or b"").startswith(_FORMAT_NAME)
        if not is_ours and folder.exists() and _visible(folder):
            raise InvalidInputError(f"{folder} holds other files; give a new or empty folder")
        proof = list(lines)
        files = _derived(open_proof(proof, keys))
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            with replacing(folder / name) as draft:
                draft.write_bytes(data)
        save_proof(proof, folder / PUBLIC_PROOF)
        paths = [folder / name for name in (PUBLIC_PROOF, *files)]
        for path in paths:
            path.chmod(0o644)  # A web server runs as someone else.
    except OSError as error:
        raise StoreError(f"cannot write {folder}: {error.strerror}") from error
    return paths


def check_folder(folder: Path, check_proof: Callable[[Path], Opened]) -> Opened:
    """Check the proof, then that each other file says just what the proof does."""
    if not (folder / PUBLIC_PROOF).is_file():
        raise InvalidInputError(f"{folder} is not a public Trace: it has no {PUBLIC_PROOF}")
    opened = check_proof(folder / PUBLIC_PROOF)
    report = opened.report
    if len(opened.records) != report.tree_size:
        report.faults.append(Fault("removed", f"{PUBLIC_PROOF} is not of the whole Trace"))
    elif (_read(folder / _FORMAT_FILE) or _FORMAT).strip() != _FORMAT:
        message = "the folder has a format that this release does not know; upgrade tracekeep"
        report.faults.append(Fault("unverifiable", message))
    else:
        files = _derived(opened)
        report.faults += _differences(folder, files)
        if others := sorted(set(_visible(folder)) - {PUBLIC_PROOF, *files}):
            report.not_checked.insert(0, f"Other files in the folder: {', '.join(others)[:500]}.")
    if report.faults:
        report.fail()
        raise VerificationError(report)
    return opened


def _derived(opened: Opened) -> dict[str, bytes]:
    scored = score(opened)
    records = (
        {
            "position": record.position,
            "record_id": record.record_id,
            "logged_at": record.logged_at,
            # Between JSON's tokens, where a line break is only white space.
            "record": record.body and msgspec.Raw(record.body.translate(None, b"\r\n")),
        }
        for record in opened.records
    )
    anchors = [
        {
            "kind": one.kind,
            "records": one.size,
            "checkpoint": one.checkpoint,
            "receipt": one.receipt,
        }
        for one in opened.anchors
    ]
    return {
        _FORMAT_FILE: _FORMAT + b"\n",
        "checkpoint": opened.checkpoint.encode(),
        "records.jsonl": msgspec.json.Encoder().encode_lines(records),
        "anchors.json": _document({"anchors": anchors}),
        "score.json": _document(scored),
        "index.html": page(opened, scored).encode(),
    }


def _differences(folder: Path, files: dict[str, bytes]) -> Iterator[Fault]:
    for name, expected in files.items():
        found = _read(folder / name)
        if found is None:
            yield Fault("removed", f"{name} is missing")
        elif (lines := _filled(found)) != (wanted := _filled(expected)):
            pairs = enumerate(zip(lines, wanted, strict=False), 1)
            shorter = min(len(lines), len(wanted))
            line = next((at for at, (one, other) in pairs if one != other), shorter + 1)
            yield Fault("edited", f"{name} is not what {PUBLIC_PROOF} gives", line=line)


def _read(path: Path) -> bytes | None:
    """Return a file as it was before Git or an editor on Windows had it."""
    try:
        return path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error


def _filled(data: bytes) -> list[bytes]:
    return data.rstrip().split(b"\n")


def _document(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def _visible(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if not name.startswith(".")]
