"""Ending a command that did all that it could."""

from tracekeep.api import FileProblem
from tracekeep.cli.output import print_failures


def fail_if_any(failures: list[FileProblem]) -> None:
    print_failures(failures)
    if failures:
        raise SystemExit(1)
