"""What to try when a question finds nothing."""

from collections.abc import Mapping
from typing import Any

from tracekeep.api import History

# The command line's advice in an error -> what an agent can do instead.
_FOR_AGENTS = {
    "`tracekeep sessions` lists them.": "search with no query lists them.",
    "`tracekeep record`": "evidence",
    "`tracekeep schema`": "schema",
}
_OTHERWISE = {
    "words": 'Try other words for it, or mode="substring" for a part of a word.',
    "exact": 'Try mode="words", which also finds what is close.',
    "substring": 'Try a shorter text, or mode="words".',
    "regex": 'Try a simpler pattern, or mode="words".',
}


def for_agents(message: str) -> str:
    for command, tool in _FOR_AGENTS.items():
        message = message.replace(command, tool)
    return message


def after_no_hits(history: History, query: str, mode: str, filters: Mapping[str, Any]) -> str:
    if not history.sessions(limit=1).total:
        return "No session is indexed: the user can run `tracekeep sync`."
    given = [name for name, value in filters.items() if value]
    # A scan is too slow to run twice.
    if given and (mode in ("substring", "regex") or history.search(query, limit=1).hits):
        return f"{without(filters)} {_OTHERWISE[mode]}"
    if mode == "words" and any(sign in query for sign in ('"', " NOT ")):
        return "Try it without quotes and NOT, which are exact."
    return _OTHERWISE[mode]


def without(filters: Mapping[str, Any]) -> str:
    given = [name for name, value in filters.items() if value]
    projects = ' usage(by="project") lists the projects.' if "project" in given else ""
    return f"Try it without {' or '.join(given)}.{projects}" if given else ""
