"""Ending a command that did all that it could."""

from tracekeep.cli.output import notice
from tracekeep.cli.phrases import for_this_folder
from tracekeep.sync.report import FileProblem


def fail_if_any(failures: list[FileProblem]) -> None:
    for failure in failures:
        notice(f"Failed: {failure.path}: {for_this_folder(failure.problem)}")
    if failures:
        raise SystemExit(1)
