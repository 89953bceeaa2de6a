"""Going on with a Session in its own runtime."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError, StoreError
from tracekeep.evidence.files import ROWS, file_of
from tracekeep.evidence.store import Evidence, Place, Presence
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session, select_sessions
from tracekeep.runtimes.base import ABRIDGED, TRACE, Runtime
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.foreign import ForeignDatabase
from tracekeep.sync.places import is_within, standard_places

# An id comes from a trace. The runtime must not take it for an option or a path, and on Windows
# cmd.exe reads the arguments of any program that is a batch file.
_is_safe_id = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}").fullmatch
_is_safe_name = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:+@-]{0,511}").fullmatch
_READ_BY_CMD = frozenset('&|<>^%!"')


class Resumption(Struct):
    # The one that goes on. For a subagent, that is the Session that started it.
    session: Session
    # None if the trace names no folder that this system could have.
    folder: str | None
    command: list[str]
    # What must run before it, so that the runtime takes restored files back.
    first: list[list[str]] = []
    restored: list[str] = []
    notes: list[str] = []
    # Why it cannot run here as things are.
    problems: list[str] = []
    # The runtime's, if it was run.
    exit_code: int | None = None
    # Whether its files are not where its runtime looks, and were not put there.
    needs_restoring: bool = False


def prepare(data: Path, db: IndexReader, asked: Session, may_restore: bool) -> Resumption:
    """Put the Session's files where its runtime looks, unless they are there."""
    session = _launcher(db, asked)
    runtime = runtimes().get(session.runtime)
    if runtime is None or not runtime.resume_command:
        raise InvalidInputError(
            f"{session.runtime} has no command that resumes a Session. {_instead(asked)}"
        )
    if not _is_safe_id(session.native_id):
        raise InvalidInputError(
            f"{session.native_id[:80]!r} is no id to pass to a program. {_instead(asked)}"
        )
    folder = session.working_directory
    folder = folder if folder and os.path.isabs(folder) and "\0" not in folder else None
    plan = Resumption(session, folder, [*runtime.resume_command, session.native_id])
    if session is not asked:
        plan.notes.append(f"{asked.short_id} is a subagent, so this resumes {session.short_id}.")
    if runtime.resume_name_query:
        plan.command[-1] = _name_in_runtime(data, runtime, session, runtime.resume_name_query)
    elif _must_restore(data, runtime, session):
        plan.needs_restoring = not may_restore
        if may_restore:
            _restore(data, runtime, plan)
    if not session.working_directory:
        plan.notes.append("Its trace names no folder. Resume it in the one where it began.")
    elif not (folder and os.path.isdir(folder)):
        plan.problems.append(
            f"Its folder {session.working_directory} is not on this machine. Create it or clone "
            "the project there, since a runtime finds a Session by its folder."
        )
    if (program := shutil.which(plan.command[0])) is None:
        plan.problems.append(f"{plan.command[0]} is not installed, or not on PATH.")
    elif not os.path.isabs(program):  # Windows looks in the current folder first.
        plan.problems.append(
            f"{program} in this folder would run in place of the installed {plan.command[0]}."
        )
    return plan


def _instead(session: Session) -> str:
    name = f"i{session.session_id}.0" if not _is_safe_id(session.short_id) else session.short_id
    return f"`tracekeep show {name} --brief` hands it to any agent."


def _launcher(db: IndexReader, session: Session) -> Session:
    seen = {session.session_id}
    while session.delegated_from:
        parents = select_sessions(
            db,
            "runtime = ? AND key = (SELECT delegated_key FROM _sessions WHERE session_id = ?)",
            session.runtime,
            session.session_id,
        )
        if not parents or parents[0].session_id in seen:
            raise NotFoundError(
                f"{session.short_id} is a subagent of {session.delegated_from}, which is not "
                f"kept. {_instead(session)}"
            )
        seen.add((session := parents[0]).session_id)
    return session


def _name_in_runtime(data: Path, runtime: Runtime, session: Session, query: str) -> str:
    """Asked of its database as it is now, since the name may have passed to a later Session."""
    with Evidence(data) as evidence, evidence.snapshot():
        sources = [each for each in evidence.sources_of(session.session_id) if each.framing == ROWS]
        places = [at for each in sources for at in evidence.places(each.source_id)]
    for path in sorted({file_of(at.path) for at in places if _is_where_it_looks(runtime, at)}):
        with suppress(OSError), closing(ForeignDatabase(path)) as database:
            for (name,) in list(database.query(query, session.native_id)):
                if isinstance(name, str) and _is_safe_name(name):
                    return name
    raise InvalidInputError(
        f"{runtime.name} no longer has {session.short_id} under a name that it can resume. "
        + _instead(session)
    )


def _must_restore(data: Path, runtime: Runtime, session: Session) -> bool:
    with Evidence(data) as evidence, evidence.snapshot():
        places = [
            (source.framing, place)
            for source in evidence.sources_of(session.session_id)
            if source.kind in (TRACE, ABRIDGED)
            for place in evidence.places(source.source_id)
        ]
    if not places:
        raise NotFoundError(
            f"the archive has no trace of {session.short_id} to resume from. {_instead(session)}"
        )
    # A runtime that imports reads only its database. Any other reads only its files.
    read = [at for framing, at in places if (framing == ROWS) == runtime.resumes_from_rows]
    if any(_is_where_it_looks(runtime, at) for at in read):
        return False
    if all(at.origin for _, at in places):
        raise InvalidInputError(
            f"{session.short_id} was imported from {session.origin}, and did not run here. To go "
            f"on with it here, run `tracekeep restore {session.short_id} --to ~` and "
            f"`tracekeep sync` first. {_instead(session)}"
        )
    return True


def _is_where_it_looks(runtime: Runtime, at: Place) -> bool:
    """By the disk, since the runtime may have deleted the file after the last sync."""
    path, roots = file_of(at.path), standard_places()[runtime.name]
    is_present = at.origin is None and at.missing == Presence.PRESENT
    return is_present and is_within(path, roots) and os.path.exists(path)


def _restore(data: Path, runtime: Runtime, plan: Resumption) -> None:
    from tracekeep.keep.restore import Choice, restore

    session = plan.session
    name, home = f"{session.runtime}:{session.native_id}", runtime.own_home(Path.home(), os.environ)
    report = restore(data, [name], home, Choice(home=runtime.home))
    # A file that is there and differs is the runtime's own, which has gone on since.
    for failure in report.failed:
        if runtime.resumes_from_rows or not os.path.isfile(failure.path):
            raise StoreError(f"could not restore {failure.path}: {failure.problem}")
    plan.restored = [file.path for file in report.written]
    plan.notes += [f"{each.path}: {each.problem}." for each in report.incomplete]
    plan.notes += [f"{file.path} lacks forgotten lines." for file in report.written if file.holes]
    if runtime.resumes_from_rows:
        paths = [Path(file.path) for file in (*report.written, *report.already_there)]
        exports = [path for path in paths if re.fullmatch(runtime.id_pattern, path.stem)]
        for path in sorted(exports, key=lambda each: each.stem != session.native_id):
            is_export = path.suffix == ".json"
            if command := is_export and runtime.import_command(json.loads(path.read_bytes())):
                plan.first.append([*command, str(path)])
        if not plan.first:
            plan.problems.append(
                f"{runtime.name} no longer has it, and has no command that takes it back. "
                + _instead(session)
            )


def run(plan: Resumption) -> int:
    """Run its commands on this terminal, with no shell. Return the exit code of the last to run."""
    if plan.problems:
        raise NotFoundError(" ".join(plan.problems))
    for command in plan.first:
        if code := _run(command, plan.folder):
            return code
    return _run(plan.command, plan.folder)


def _run(command: list[str], folder: str | None) -> int:
    # Found from here, so that no program in the Session's folder can stand in for it.
    program = shutil.which(command[0]) or command[0]
    if program.lower().endswith((".cmd", ".bat")) and _READ_BY_CMD & set("".join(command)):
        raise InvalidInputError(f"{program} is a batch file, and would misread {command[-1]!r}")
    environment = os.environ | ({"PWD": folder} if folder else {})
    try:
        process = subprocess.Popen([program, *command[1:]], cwd=folder, env=environment)
    except OSError as error:
        raise NotFoundError(f"could not start {program}: {error.strerror}") from error
    while process.returncode is None:
        with suppress(KeyboardInterrupt):  # The runtime gets it too, and decides what it means.
            process.wait()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode
