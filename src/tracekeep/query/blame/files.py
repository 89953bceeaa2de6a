"""Blaming the lines of a file in a working tree."""

import os
from pathlib import Path

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.figures import count
from tracekeep.folder import printable
from tracekeep.query.blame.describing import Describer, Tally
from tracekeep.query.blame.neighbours import with_neighbours
from tracekeep.query.blame.repository import Repository
from tracekeep.query.blame.results import Blame
from tracekeep.query.blame.text import Text
from tracekeep.query.blame.tracing import Tracer
from tracekeep.query.connection import IndexReader

SHALLOW = (
    "This clone is shallow, so its oldest commit seems to have written all earlier lines. "
    "`git fetch --unshallow` gives a fuller answer."
)
# As git tells a binary file.
_BINARY_PROBE = 8000
# Lines outside the range that are traced too, since short lines take their neighbours' answer.
_MARGIN = 10


def blame_file(db: IndexReader, file: Path, first: int | None, last: int | None) -> Blame:
    text, file = Text(_read(file)), file.resolve()
    repository = Repository(file.parent)
    path = repository.path_of(file)
    length = len(text.keys)
    start, end = first or 1, min(last or length, length)
    if first is not None and first > length:
        raise InvalidInputError(f"{path} has only {count(length, 'line')}")
    near = range(max(start - 1 - _MARGIN, 0), min(end + _MARGIN, length))
    tracer = Tracer(db, repository)
    traced = with_neighbours(text, tracer.working(path, text, near))
    describer = Describer(db)
    runs = list(
        describer.runs(path, {n: each for n, each in traced.items() if start <= n + 1 <= end})
    )
    tally = Tally(describer)
    tally.add_runs(runs)
    sessions = tally.best_first()
    is_committed = repository.is_committed(path, text.content)
    return Blame(
        printable(path),
        repository.head if is_committed else None,
        end - start + 1,
        sum(each.lines for each in sessions),
        sessions,
        runs,
        notes=[SHALLOW] if any(run.commit in repository.cut_off for run in runs) else [],
    )


def _read(file: Path) -> bytes:
    if not os.path.exists(file):
        raise NotFoundError(f"there is no file {file}")
    if not os.path.isfile(file):
        raise InvalidInputError(f"{file} is not a file. Name one, or a commit.")
    try:
        with file.open("rb") as opened:
            if b"\0" in (start := opened.read(_BINARY_PROBE)):
                raise InvalidInputError(f"{file} is binary or UTF-16, so git sees no lines in it")
            return start + opened.read()
    except OSError as error:
        raise InvalidInputError(f"cannot read {file}: {error.strerror}") from error
