"""Ending a command that did all that it could."""

from tracekeep.cli.output import print_failures
from tracekeep.sync.report import FileProblem


def fail_if_any(failures: list[FileProblem]) -> None:
    print_failures(failures)
    if failures:
        raise SystemExit(1)
