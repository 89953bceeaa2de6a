"""Compiling a user's regular expression, which no time limit covers."""

import re

import regex  # Unlike `re`, it can stop in the middle of a match that takes too long.

from tracekeep.errors import InvalidInputError

_MOST_STEPS = 200_000
_TOKEN = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|(?P<call>\(\?(?:R|[-+]?[0-9]|&|P[>&]))"
    r"|\{\s*0*(?P<count>[0-9]{1,12})[0-9,\s]*\}|\S",
    re.DOTALL,
)


def compiled(pattern: str) -> "regex.Pattern[str]":
    _check_size(pattern)
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, ValueError, RecursionError, OverflowError) as error:
        raise InvalidInputError(f"{pattern!r:.200} is not a regular expression: {error}") from None


def _check_size(pattern: str) -> None:
    """The library writes out each repeat's least count, so a few nested ones take gigabytes."""
    opened_at, steps, latest = list[int](), 0, 0
    for token in _TOKEN.finditer(pattern):
        if token["call"]:
            raise InvalidInputError("a regular expression here cannot call itself or its groups")
        if token[0] == "(":
            opened_at.append(steps)
        elif token[0] == ")" and opened_at:
            latest = steps - opened_at.pop()
        elif token["count"] or token[0] == "+":
            steps += latest * int(token["count"] or 1)
        else:
            steps, latest = steps + 1, 1
        if steps > _MOST_STEPS:
            raise InvalidInputError(
                f"with its repeats written out, the regular expression has over {_MOST_STEPS:,} "
                "parts. Use smaller counts, or `*`."
            )
