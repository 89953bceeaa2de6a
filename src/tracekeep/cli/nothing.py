"""Saying why a question has no answer: which filter left nothing, and where to look next."""

from collections.abc import Mapping
from typing import Any

from tracekeep.api import History
from tracekeep.cli.output import notice
from tracekeep.cli.phrases import command
from tracekeep.model.ids import LEDGER
from tracekeep.when import moment
from tracekeep.wording import local_time


def say_nothing_matches(
    what: str, kept: History, filters: Mapping[str, Any], advice: str = ""
) -> None:
    notice(f"{what} {_cause(kept, filters) or advice}".strip())


def _cause(kept: History, filters: Mapping[str, Any]) -> str | None:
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
        names = [each.name for each in kept.stats(limit=0).tools]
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
