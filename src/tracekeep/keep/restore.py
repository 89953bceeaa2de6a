"""Writing archived files back, byte for byte, where their runtime looks for them."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

import apsw
from msgspec import Struct

from tracekeep.database import store_errors
from tracekeep.drafts import Drafts, put_in_place
from tracekeep.errors import DamagedError, NoIndexError, NotFoundError, StoreError, TracekeepError
from tracekeep.evidence.copying import copy_archive
from tracekeep.evidence.files import DOCUMENT, ROWS, file_of
from tracekeep.evidence.generations import records_of, write_generation
from tracekeep.evidence.lists import as_list, is_list
from tracekeep.evidence.losses import set_aside
from tracekeep.evidence.rows import is_deletion
from tracekeep.evidence.set_aside import MARK
from tracekeep.evidence.signatures import database_signature, signature
from tracekeep.evidence.store import Evidence, Source
from tracekeep.folder import BACKUP_STAMP, EVIDENCE_FILE, INDEX_FILE, create_folder, printable
from tracekeep.index.side_files import project_folders
from tracekeep.keep.databases import as_database
from tracekeep.model.ids import is_ledger_session
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import (
    Session,
    find_session,
    select_sessions,
    with_ancestors,
    with_subagents,
)
from tracekeep.runtimes.base import ABRIDGED, KEPT, OUTPUT, SIDE, TRACE, Runtime
from tracekeep.runtimes.faults import RuntimeFaultError
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.report import FileProblem, Tracker
from tracekeep.sync.run import repair

_UNSAFE = re.compile(r'[\0-\x1f\\:*?"<>|]' if os.name == "nt" else r"\0")
_UUID_LIKE = re.compile(r"[0-9a-f-]{36}").fullmatch


class RestoredFile(Struct):
    path: str
    generation: int
    # How many the Source has. Each rewrite of its file began another.
    generations: int
    # The lines, counted from 1, that are left out: forgotten ones and, if asked, damaged ones.
    holes: list[int]


class RestoreReport(Struct):
    written: list[RestoredFile] = []
    already_there: list[RestoredFile] = []
    failed: list[FileProblem] = []
    # Whether the archive was damaged, and was repaired first as far as it could be.
    repaired: bool = False
    # What resuming may need, and the files that were written do not give.
    incomplete: list[FileProblem] = []


class Choice(NamedTuple):
    """What to write of each file."""

    # Of a file that has several. None for the current one.
    generation: int | None = None
    # Whether a file that has lost Records is written without them.
    partial: bool = False
    # The runtime's home that the target stands for, if not for the user's. Only that is written.
    home: str = ""


def restore(
    folder: Path, names: Sequence[str] | None, target: Path, choice: Choice
) -> RestoreReport:
    """Restore these Sessions or, with None, everything."""
    target = target.expanduser().resolve()
    first = _Restorer(target, choice, RestoreReport(), stops_at_damage=True)
    with suppress(DamagedError, NoIndexError):  # A backup has no index.
        first.run(folder, names)
        return first.report
    with Drafts(folder) as drafts:
        tracker, report, readable = Tracker(), RestoreReport(), folder
        if not _repair_in_place(folder, tracker):
            create_folder(readable := drafts.at(target, ".tracekeep-copy-"))
            _repair_in_copy(folder, readable, tracker, report)
        report.repaired = tracker.report.repaired or bool(tracker.report.mended)
        _Restorer(target, choice, report, stops_at_damage=False).run(readable, names)
    for failure in report.failed:
        failure.problem = failure.problem.replace(printable(str(readable)), printable(str(folder)))
    earlier = {file.path for file in first.report.written}
    report.written += [file for file in report.already_there if file.path in earlier]
    report.already_there = [file for file in report.already_there if file.path not in earlier]
    return report


def _repair_in_place(folder: Path, tracker: Tracker) -> bool:
    """Return False for an earlier release's backup, which must stay as it is, or on failure."""
    with suppress(DamagedError), Evidence(folder) as evidence:
        if (folder / BACKUP_STAMP).exists() and not evidence.is_current:
            return False
    with suppress(StoreError):
        repair(folder, tracker)
        return True
    return False


def _repair_in_copy(folder: Path, copy: Path, tracker: Tracker, report: RestoreReport) -> None:
    copied = copy_archive(original := folder / EVIDENCE_FILE, copy / EVIDENCE_FILE)
    repair(copy, tracker)
    tracker.report.repaired = copied.is_salvaged
    if not copied.has_every_source:
        problem = "it is damaged, and some of its Sources cannot be read"
        report.failed.append(FileProblem(printable(str(original)), problem))


class _Restorer(Struct):
    target: Path
    choice: Choice
    report: RestoreReport
    stops_at_damage: bool

    def run(self, folder: Path, names: Sequence[str] | None) -> None:
        with Evidence(folder) as evidence, evidence.snapshot(), Drafts(folder) as drafts:
            if not evidence.exists:
                raise NotFoundError(f"there is no archive in {folder}")
            with store_errors(folder / INDEX_FILE), closing(IndexReader(folder)) as index:
                sessions = _needed_to_resume(index, names)
            sources = evidence.sources() if names is None else self._sources(evidence, sessions)
            _check_generation(evidence, sources, self.choice.generation)
            self._note_what_is_lacking(sources, sessions)
            for source, path in self._destinations(evidence, sources, sessions):
                self._note_if_unplaced(source, path)
                try:
                    self._write(evidence, source, path, drafts)
                except OSError as error:
                    self._fail(path, error.strerror or str(error))
                except TracekeepError as error:
                    if self.stops_at_damage and isinstance(error, DamagedError):
                        raise
                    self._fail(path, str(error))
            if names is None:
                self.report.failed += [FileProblem(*loss) for loss in set_aside(evidence)]

    def _fail(self, what: Path | str, problem: str) -> None:
        self.report.failed.append(FileProblem(printable(str(what)), printable(problem)))

    def _note_what_is_lacking(self, sources: list[Source], sessions: list[Session]) -> None:
        names: dict[int | None, list[str]] = defaultdict(list)
        for source in sources:
            if source.kind == KEPT:
                names[source.session_id].append(source.name)
        for session in sessions:
            runtime = runtimes().get(session.runtime) or Runtime()
            needed, kept = runtime.resumes_from, names[session.session_id]
            if needed and not any(fnmatchcase(name, each) for name in kept for each in needed):
                problem = f"it may not resume: the archive has no {needed[0]} of it"
                self.report.incomplete.append(FileProblem(session.native_id, problem))

    def _note_if_unplaced(self, source: Source, path: Path) -> None:
        if source.framing == ROWS and path.parent.name == "unplaced" and path.suffix != ".json":
            database = source.name.partition("#")[0]
            note = FileProblem(database, "its rows are in `unplaced`, and are not put back in it")
            if note not in self.report.incomplete:
                self.report.incomplete.append(note)

    def _sources(self, evidence: Evidence, sessions: list[Session]) -> list[Source]:
        sources, problem = [], f"{evidence.path} does not have it; `tracekeep status` may say why"
        for session in sessions:
            sources += (found := evidence.sources_of(session.session_id))
            if not found and not is_ledger_session(session.session_id):
                self._fail(session.native_id, problem)
        return sources + list(_of_their_projects(evidence, sources))

    def _destinations(
        self, evidence: Evidence, sources: list[Source], sessions: list[Session]
    ) -> Iterator[tuple[Source, Path]]:
        by_id: dict[int | None, Session] = {each.session_id: each for each in sessions}
        taken: set[Path] = set()
        home = PurePath(self.choice.home).parts

        def priority(source: Source) -> tuple[bool, int, bool, int]:
            """A place goes to the runtime's own file before a copy, and to one that exists."""
            at = evidence.places(source.source_id)[0]
            return at.place is None, at.missing, at.origin is not None, source.started_at or 0

        for source in sorted(sources, key=priority):
            try:
                places = _places(evidence, source, by_id.get(source.session_id))
            except RuntimeFaultError as fault:  # The bytes matter more than their place.
                self._fail(source.name, f"its place is unknown: {fault}")
                places = _places(evidence, source, None)
            for place in places:
                if tuple(place[: len(home)]) != home:
                    continue
                path = self.target.joinpath(*place[len(home) :])
                if path in taken and (source.key or "/") in source.name:  # A Session's later file.
                    path = path.with_name(_one_name(source.name))
                if path in taken:
                    path = path.with_name(f"{path.name}.{source.source_id}")
                taken.add(path)
                yield source, path

    def _write(self, evidence: Evidence, source: Source, path: Path, drafts: Drafts) -> None:
        (number, partial, _), every = self.choice, evidence.generations(source.source_id)
        chosen = [each for each in every if each.generation_id == source.generation_id]
        if number and len(every) > 1:
            chosen = [each for each in every if each.number == number]
        if not chosen:
            raise TracekeepError(f"it has {len(every)} generations, and none is number {number}")
        if not path.parent.resolve().is_relative_to(self.target) or path.is_symlink():
            raise TracekeepError("a link there leads out of the target folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        file = RestoredFile(printable(str(path)), chosen[0].number, len(every), [])
        draft, generation_id = drafts.at(path.parent, ".restoring-"), chosen[0].generation_id
        try:
            draft.touch(0o600, exist_ok=False)
            with draft.open("wb") as out:
                if source.framing == ROWS:
                    out.write(_export(evidence, source, self.choice, file))
                else:
                    first = None if number else _length_of_copy(evidence, source, path)
                    file.holes = write_generation(
                        evidence, generation_id, out, partial=partial, first=first
                    )
            if not path.exists():
                put_in_place(draft, path, durable=False)
                self.report.written.append(file)
            elif filecmp.cmp(draft, path, shallow=False) or _is_unchanged(evidence, source, path):
                self.report.already_there.append(file)
            else:
                raise TracekeepError("a different file is there, and was left as it is")
        finally:
            draft.unlink(missing_ok=True)


def _length_of_copy(evidence: Evidence, source: Source, path: Path) -> int | None:
    """How many lines the file of that place had, if another copy has more."""
    runtime = runtimes().get(source.runtime)
    places = evidence.places(source.source_id) if runtime and runtime.copies_traces else []
    here = (at.records for at in places if path.as_posix().endswith(f"/{at.place}"))
    lines = max(here, default=0)
    return lines if 0 < lines < source.records else None


def _of_their_projects(evidence: Evidence, sources: list[Source]) -> Iterator[Source]:
    """The side files by which a runtime tells whose project folder holds these Sources."""
    for runtime in runtimes().values():
        own = [each for each in sources if each.runtime == runtime.name]
        if folders := project_folders(evidence, runtime, own).keys():
            for side in evidence.sources_without_session():
                is_side = (side.runtime, side.kind) == (runtime.name, SIDE)
                if is_side and folders & project_folders(evidence, runtime, [side]).keys():
                    yield side


def _is_unchanged(evidence: Evidence, source: Source, path: Path) -> bool:
    """Whether this is the very file whose rows were archived. One made anew has other bytes."""
    if source.framing != ROWS:
        return False
    is_original = any(file_of(at.path) == str(path) for at in evidence.places(source.source_id))
    now = signature(path.stat()) if is_list(source) else database_signature(str(path))
    return is_original and evidence.signature_of(str(path)) == now


def _needed_to_resume(index: apsw.Connection, names: Sequence[str] | None) -> list[Session]:
    if names is None:
        return select_sessions(index, "1")
    sessions = [find_session(index, name) for name in names]
    needy = {name for name, runtime in runtimes().items() if runtime.forks_need_parents}
    dependent = [each for each in sessions if each.runtime in needy]
    needed = with_subagents(index, sessions) + with_ancestors(index, dependent)
    return list({session.session_id: session for session in needed}.values())


def _check_generation(evidence: Evidence, sources: list[Source], number: int | None) -> None:
    if number and number > 1 + any(each.framing == ROWS for each in sources):
        numbers = (evidence.generations(each.source_id)[-1].number for each in sources)
        highest = max(numbers, default=None)
        if number > (highest or 0):
            raise NotFoundError(f"no such file has a generation {number}; the last is {highest}")


def _places(evidence: Evidence, source: Source, session: Session | None) -> list[list[str]]:
    """Each place under a home folder where the Source was, as safe path components."""
    runtime = runtimes().get(source.runtime)
    paths = evidence.places(source.source_id)
    whole_only = not (runtime and runtime.copies_traces)
    places = [
        path.place
        for path in paths
        if path.place and (path.records == source.records or not whole_only)
    ]
    places = places or [path.place for path in paths if path.place][:1]
    if _is_of_shared_database(source):
        database, _, key = source.name.rpartition("#")
        places = [f"unplaced/{_one_name(key or 'shared')}.{_one_name(database)}"]
    if not places and runtime and session and source.kind != OUTPUT:  # It was captured elsewhere.
        name, directory = _one_name(session.native_id), session.working_directory or ""
        trace = PurePath(runtime.native_place(name, directory, session.created_at or 0))
        parts = PurePath(paths[0].path).parts
        if source.framing == DOCUMENT:
            trace = trace.with_suffix(".json")
        elif source.framing == ROWS and source.kind != KEPT and not runtime.tables:  # A document.
            trace = PurePath("unplaced", f"{name}.json") if source.kind == TRACE else trace
        elif source.framing == ROWS and trace.suffix == ".jsonl":  # Rows kept beside a trace.
            trace = PurePath("unplaced", f"{name}.sqlite")
        if source.kind == ABRIDGED:
            places = [trace.with_name(_one_name(source.name)).as_posix()]
        elif MARK in parts[-1]:
            places = [trace.with_name(_one_name(parts[-1])).as_posix()]
        elif runtime.subagent_folder in parts[:-1] or source.kind != TRACE or "/" in source.name:
            places = [_beside(trace, parts, source.key).as_posix()]
        else:
            places = [trace.as_posix()]
    whole = (
        f"{runtime.home_of(place) if runtime else source.runtime}/{place}"
        for place in dict.fromkeys(places or [f"unplaced/{source.name}"])
    )
    return [list(map(_one_name, each.split("/"))) for each in whole]


def _is_of_shared_database(source: Source) -> bool:
    """Whether it has rows that no reader knows, from a database of many Sessions."""
    return source.kind == KEPT and source.framing == ROWS and "#" in source.name


def _beside(trace: PurePath, parts: tuple[str, ...], key: str | None) -> PurePath:
    """A file's place beside the trace, by its path from the folder that is named for a Session."""
    named = (i for i, part in enumerate(parts[:-1]) if part == key or _UUID_LIKE(part))
    inside = parts[max(named, default=-1) :]
    folder = trace.parent
    return (folder.parent if folder.name == inside[0] else folder).joinpath(*inside)


def _one_name(part: str) -> str:
    """Ids and places come from traces and other machines' archives, and are not trusted."""
    return "_" if part in ("", ".", "..") else _UNSAFE.sub("_", part).replace("/", "_")


def _export(evidence: Evidence, source: Source, choice: Choice, file: RestoredFile) -> bytes:
    """A database's Session. If rows were deleted, generation 1 is the Session with them."""
    held = records_of(evidence, source.generation_id, partial=choice.partial)
    records = [record for _, record in held]
    file.holes = [line for line, record in enumerate(records, 1) if record is None]
    log = list(filter(None, records))
    if is_list(source):
        return as_list(log)
    kept = [record for record in log if not is_deletion(record)]
    if len(kept) < len(log):
        file.generation, file.generations = 1 if choice.generation == 1 else 2, 2
    rows = kept if choice.generation == 1 else log
    runtime = runtimes().get(source.runtime)
    exported = runtime.export(source.key or "", rows) if runtime and source.kind != KEPT else None
    return as_database(rows) if exported is None else exported
