"""What surrounds a question's answer: keeping it up to date, and saying why it is empty."""

import atexit
import gc
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

from tracekeep.api import History
from tracekeep.cli import phrases
from tracekeep.cli.history import history
from tracekeep.cli.options import given_folder
from tracekeep.cli.output import notice, print_failures
from tracekeep.cli.phrases import command
from tracekeep.errors import (
    BusyError,
    DamagedError,
    InvalidInputError,
    MissingStoreError,
    NoIndexError,
    StoreError,
)
from tracekeep.model.ids import LEDGER
from tracekeep.when import moment
from tracekeep.wording import local_time

_SYNC_SECONDS = 1.0

# A question is over before its garbage matters, and collecting it takes some of its time.
gc.set_threshold(100_000)
atexit.register(gc.freeze)


def on_terminal() -> bool:
    return sys.stdout.isatty()


def fresh_history(*, may_sync: bool) -> History:
    """On a terminal, after a short sync if one is due. It never waits for another writer."""
    kept = history()
    may_sync = may_sync and on_terminal() and not os.environ.get("TRACEKEEP_NO_SYNC")
    try:
        _apply_prices(kept)
        state = kept.freshness()
    except NoIndexError:
        # A mistyped --data must not become one more copy of all history.
        if not may_sync or (given_folder() and not any(kept.folder.glob("*.db"))):
            raise
        _build(kept)
        return kept
    except (DamagedError, MissingStoreError) as error:  # The index may hold the last copy.
        notice(f"{error} This answer is from the index alone.")
        return kept
    if (state.behind or state.deleted) and may_sync:
        try:
            # Not checked again: an agent at work has always written more by then.
            with suppress(BusyError):
                report = kept.catch_up(_SYNC_SECONDS)
                print_failures(report.failed[:3])
                if files := len({each.path for each in report.kept_out}):
                    notice(f"Kept what was forgotten out of {phrases.count(files, 'file')}.")
                state.behind = not report.complete
        except StoreError as error:  # A full or read-only disk can still be asked.
            notice(f"Could not sync: {error}")
    if state.behind:
        advice = phrases.sync_advice(state.syncing)
        notice(f"The index is behind: the latest history is not in this answer. {advice}")
    if state.incomplete:
        notice(
            f"Answers lack some of {phrases.count(state.incomplete, 'file')}. "
            f"`{command('status')}` says which, and why."
        )
    return kept


def _apply_prices(kept: History) -> None:
    """Also in a pipe, since it reads no trace. A fault in the file stops only `usage`."""
    try:
        kept.apply_prices()
    except InvalidInputError as error:
        if click.get_current_context().command.name == "usage":
            raise
        notice(f"Costs are at list prices: {error}")


def _build(kept: History) -> None:
    """Part of an index would answer wrongly, so this sync has no time limit."""
    from tracekeep.api.background import compile_rules_ahead
    from tracekeep.cli.progress import progress_bar

    compile_rules_ahead()
    notice("Indexing your agents' history first. Ctrl-C is safe, and the next sync goes on.")
    try:
        with progress_bar() as progress:
            report = kept.catch_up(progress=progress)
    except BusyError:
        raise BusyError("another tracekeep is building the index. Ask again shortly.") from None
    indexed = f"Indexed {phrases.count(report.sessions, 'Session')} in {report.seconds:.1f} s."
    failed = f" {phrases.count(len(report.failed), 'file')} failed." if report.failed else ""
    notice(f"{indexed}{failed} `{command('status')}` says more.")


def say_nothing_matches(
    what: str, kept: History, filters: Mapping[str, Any], advice: str = ""
) -> None:
    notice(f"{what} {_cause(kept, filters) or advice}".strip())


def _cause(kept: History, filters: Mapping[str, Any]) -> str | None:
    """Which filter left nothing, and where to look next."""
    if not (kept.sessions(limit=1).total or kept.sessions(runtime=LEDGER, limit=1).total):
        return f"Nothing is indexed; `{command('sync')}` says where it looks."
    unmatched = {
        "runtime": f"None is of that runtime; `{command('status')}` lists those that are kept.",
        "project": f"No project has that path; `{command('usage --by project')}` lists them.",
        "file": "No file tool or patch names that file. Give the end of its path, in whole parts.",
    }
    scope = {name: filters[name] for name in unmatched if filters.get(name) is not None}
    for name, value in scope.items():
        if not kept.sessions(**{name: value}, limit=1).total:
            return unmatched[name]
    if filters.get("model") is not None and not kept.usage("model", model=filters["model"]).rows:
        return f"No model has that name; `{command('usage --by model')}` lists them."
    if (tool := filters.get("tool")) is not None:
        names = kept.names("tool")
        if tool.lower() not in map(str.lower, names):
            return f"No tool has that name; `{command('stats')}` lists them."
    if filters.get("since") is not None:
        since = moment(filters["since"])
        if filters.get("until") is not None and moment(filters["until"], end=True) <= since:
            return "--until is not after --since."
        for latest in kept.sessions(**scope, limit=1).sessions:
            if latest.last_active_at is not None and latest.last_active_at < since:
                return (
                    f"The latest activity was at {local_time(latest.last_active_at)}, and --since "
                    f"is {local_time(since)}."
                )
    return None
