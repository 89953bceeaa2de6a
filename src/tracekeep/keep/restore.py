"""Writing archived files back, byte for byte, where their runtime looks for them."""

import filecmp
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple

import apsw
from msgspec import Struct

from tracekeep.database import snapshot
from tracekeep.errors import NoIndexError, NotFoundError, TracekeepError
from tracekeep.evidence.files import DOCUMENT, ROWS
from tracekeep.evidence.generations import records_of, write_generation
from tracekeep.evidence.rows import is_deletion
from tracekeep.evidence.store import Evidence, Source
from tracekeep.folder import EVIDENCE_FILE, printable
from tracekeep.index.store import CORRUPTION
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import (
    Session,
    find_session,
    select_sessions,
    with_ancestors,
    with_subagents,
)
from tracekeep.runtimes.base import ABRIDGED, OUTPUT, TRACE
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.report import Effort, FileProblem
from tracekeep.sync.run import rebuild

_UNSAFE = re.compile(r'[\0-\x1f\\:*?"<>|]' if os.name == "nt" else r"\0")


class RestoredFile(Struct):
    path: str
    generation: int
    # How many the Source has. Each rewrite of its file began another.
    generations: int
    # The lines, counted from 1, that were forgotten and so are left out.
    holes: list[int]


class RestoreReport(Struct):
    written: list[RestoredFile] = []
    already_there: list[RestoredFile] = []
    failed: list[FileProblem] = []


class _Origin(NamedTuple):
    """What decides a Session's native place, for a file that was captured elsewhere."""

    native_id: str
    directory: str
    created_at: int


def restore(
    folder: Path, names: Sequence[str] | None, target: Path, generation: int | None
) -> RestoreReport:
    """Restore these Sessions or, with None, everything.

    Each file is its current generation or, if it has more than one, the given `generation`.
    """
    if not (folder / EVIDENCE_FILE).exists():
        raise NotFoundError(f"there is no archive in {folder}")
    with closing(_index(folder)) as index, Evidence(folder) as evidence, snapshot(evidence.db):
        if names is None:
            sessions, sources = select_sessions(index, "1"), evidence.sources()
        else:
            sessions = _needed_to_resume(index, [find_session(index, each) for each in names])
            sources = [
                s for each in sessions for s in evidence.sources("session_id = ?", each.session_id)
            ]
        origins: dict[int | None, _Origin] = {
            s.session_id: _Origin(
                _one_name(s.native_id), s.working_directory or "", s.created_at or 0
            )
            for s in sessions
        }
        return _restore(evidence, sources, origins, target, generation)


def _index(folder: Path) -> apsw.Connection:
    """A backup has no index, and restoring is what it is for."""
    with suppress(NoIndexError, *CORRUPTION):
        return IndexReader(folder)
    rebuild(folder, Effort())
    return IndexReader(folder)


def _needed_to_resume(index: apsw.Connection, sessions: list[Session]) -> list[Session]:
    needy = {name for name, runtime in runtimes().items() if runtime.forks_need_parents}
    dependent = [each for each in sessions if each.runtime in needy]
    needed = with_subagents(index, sessions) + with_ancestors(index, dependent)
    return list({session.session_id: session for session in needed}.values())


def _restore(
    evidence: Evidence,
    sources: list[Source],
    origins: Mapping[int | None, _Origin],
    target: Path,
    generation: int | None,
) -> RestoreReport:
    report = RestoreReport()
    target = target.expanduser().resolve()
    taken: set[Path] = set()
    most = "SELECT max(number) FROM generations WHERE source_id IN (SELECT value FROM json_each(?))"
    if generation and generation > 1 + any(each.framing == ROWS for each in sources):
        highest = evidence.db.execute(most, (str([each.source_id for each in sources]),)).get
        if generation > (highest or 0):
            raise NotFoundError(
                f"no such file has a generation {generation}; the last is {highest}"
            )

    def claim(source: Source) -> tuple[bool, int, int]:
        """A place goes to the runtime's own file before a copy, and to one that is there now."""
        place = evidence.places(source.source_id)[0]
        return place.place is None, place.missing, source.started_at or 0

    for source in sorted(sources, key=claim):
        for place in _places(evidence, source, origins.get(source.session_id)):
            path = target.joinpath(*place)
            if path in taken and (source.key or "/") in source.name:  # A later file of the Session.
                path = path.with_name(_one_name(source.name))
            if path in taken:
                path = path.with_name(f"{path.name}.{source.source_id}")
            taken.add(path)
            try:
                _restore_file(evidence, source, generation, target, path, report)
            except OSError as error:
                report.failed.append(
                    FileProblem(printable(str(path)), error.strerror or str(error))
                )
            except TracekeepError as error:
                report.failed.append(FileProblem(printable(str(path)), str(error)))
    return report


def _places(evidence: Evidence, source: Source, origin: _Origin | None) -> list[list[str]]:
    """Each place under a home folder where the Source was, as safe path components."""
    runtime = runtimes().get(source.runtime)
    paths = evidence.places(source.source_id)
    places = [path.place for path in paths if path.place and path.records == source.records]
    places = places or [path.place for path in paths if path.place][:1]
    if not places and runtime is not None and origin is not None and source.kind != OUTPUT:
        trace = PurePath(runtime.native_place(*origin))
        parts = PurePath(paths[0].path).parts
        if source.framing == DOCUMENT:
            trace = trace.with_suffix(".json")
        if source.kind == ABRIDGED:
            places = [trace.with_name(_one_name(source.name)).as_posix()]
        elif "subagents" in parts[:-1] or source.kind != TRACE or "/" in source.name:
            places = [(trace.parent / _from_session_folder(parts)).as_posix()]
        else:
            places = [trace.as_posix()]
    home = runtime.home if runtime else source.runtime
    places = places or [f"unplaced/{source.name}"]
    return [
        [_one_name(part) for part in f"{home}/{place}".split("/")]
        for place in dict.fromkeys(places)
    ]


def _from_session_folder(parts: tuple[str, ...]) -> PurePath:
    """A side file's path from the folder that is named by its Session's UUID."""
    starts = [
        index for index, part in enumerate(parts[:-1]) if re.fullmatch(r"[0-9a-f-]{36}", part)
    ]
    return PurePath(*parts[starts[-1] if starts else -1 :])


def _one_name(part: str) -> str:
    """Ids and places come from traces and other machines' archives, and are not trusted."""
    return "_" if part in ("", ".", "..") else _UNSAFE.sub("_", part).replace("/", "_")


def _restore_file(
    evidence: Evidence,
    source: Source,
    number: int | None,
    target: Path,
    path: Path,
    report: RestoreReport,
) -> None:
    generations: list[Any] = evidence.db.execute(
        "SELECT number, generation_id FROM generations WHERE source_id = ? ORDER BY number",
        (source.source_id,),
    ).fetchall()
    wanted = number if number and len(generations) > 1 else None
    chosen = [
        each
        for each in generations
        if each[0] == wanted or (not wanted and each[1] == source.generation_id)
    ]
    if not chosen:
        raise TracekeepError(f"it has {len(generations)} generations, and none is number {number}")
    if not path.parent.resolve().is_relative_to(target) or path.is_symlink():
        raise TracekeepError("a link there leads out of the target folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    found, generation_id = chosen[0]
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".restoring-")
    try:
        with open(handle, "wb") as out:
            restored = RestoredFile(printable(str(path)), found, len(generations), [])
            if source.framing == ROWS and source.runtime in runtimes():
                _export(evidence, source, number, restored, out)
            else:
                restored.holes = write_generation(evidence, generation_id, out)
        if not path.exists():
            os.replace(draft, path)
            report.written.append(restored)
        elif filecmp.cmp(draft, path, shallow=False):
            report.already_there.append(restored)
        else:
            raise TracekeepError("a different file is there, and was left as it is")
    finally:
        Path(draft).unlink(missing_ok=True)


def _export(
    evidence: Evidence, source: Source, number: int | None, restored: RestoredFile, out: BinaryIO
) -> None:
    """A database's Session. If rows were deleted, generation 1 is the Session with them."""
    records = [record for _, record in records_of(evidence, source.generation_id)]
    restored.holes = [line for line, record in enumerate(records, 1) if record is None]
    log = list(filter(None, records))
    kept = [record for record in log if not is_deletion(record)]
    if len(kept) < len(log):
        restored.generation, restored.generations = 1 if number == 1 else 2, 2
    out.write(runtimes()[source.runtime].export(source.key or "", kept if number == 1 else log))
