"""Where an export goes. A file appears whole or not at all."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from tracekeep.drafts import replacing
from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.export import PARQUET, ExportReport, Format, choose_format
from tracekeep.export.uris import is_uri
from tracekeep.folder import StrPath
from tracekeep.query.reading.transcript import Transcript


def export(
    transcripts: Iterable[Transcript], name: str | None, to: StrPath | BinaryIO, masked: bool
) -> ExportReport:
    report = ExportReport(masked)
    transcripts = _counted(transcripts, report)
    if not isinstance(to, str | os.PathLike):
        chosen = choose_format(name)
        chosen.write(_fitting(transcripts, chosen), to)
        return report
    if is_uri(os.fspath(to)):
        raise InvalidInputError(f"only the format {PARQUET} can be written to a URI")
    path = Path(to).expanduser()
    try:
        if path.is_dir() or os.fspath(to).endswith(("/", os.sep)):
            chosen = choose_format(name)
            path.mkdir(parents=True, exist_ok=True)
            taken: set[str] = set()
            for transcript in transcripts:
                report.files.append(
                    _write(path / (_stem(transcript, taken) + chosen.suffix), chosen, [transcript])
                )
        else:
            chosen = choose_format(name, path.name)
            report.files.append(_write(path, chosen, _fitting(transcripts, chosen)))
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from error
    return report


def _counted(transcripts: Iterable[Transcript], report: ExportReport) -> Iterator[Transcript]:
    for transcript in transcripts:
        for each in transcript.family():
            report.sessions += 1
            if each.session.incomplete:
                report.incomplete.append(each.session.native_id)
            report.items += sum(len(section.items) for section in each.sections)
        yield transcript


def _fitting(transcripts: Iterator[Transcript], chosen: Format) -> Iterable[Transcript]:
    if not chosen.single:
        return transcripts
    first = next(transcripts)
    if next(transcripts, None) is not None:
        raise InvalidInputError(
            "a file of this format holds one Session. Export to a folder (DIR/) for a file each."
        )
    return [first]


def _stem(transcript: Transcript, taken: set[str]) -> str:
    """Ids come from traces: they may hold slashes, or differ only in case."""
    stem = re.sub(
        r"[^A-Za-z0-9_-]", "_", f"{transcript.session.runtime}-{transcript.session.native_id}"
    )[:120]
    if stem.lower() in taken:
        stem += f".{transcript.session.session_id}"
    taken.add(stem.lower())
    return stem


def _write(path: Path, chosen: Format, transcripts: Iterable[Transcript]) -> str:
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        with path.open("wb") as device:
            chosen.write(transcripts, device)
        return str(path)
    with replacing(path, durable=False) as draft, draft.open("wb") as out:
        chosen.write(transcripts, out)
    return str(path)
