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
_EACH_TOKEN = re.compile(rf"{_TOKEN.pattern}|\s", re.DOTALL).finditer
# Escapes that go on after their letter, nested sets, fuzzy matching, comments and most flags.
_HARD_TO_READ = re.compile(
    r"\\(?![AbBdDnrsStwWZ])\w|\[[^\]]*\[|\{(?![\d,]+\})|\(\?(?![:=!]|<[=!]|[ims]+[:)])|\(\*"
).search


def compiled(pattern: str) -> "regex.Pattern[str]":
    _check_size(pattern)
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, ValueError, RecursionError, OverflowError) as error:
        raise InvalidInputError(f"{pattern!r:.200} is not a regular expression: {error}") from None


def required_words(pattern: str) -> list[str]:
    """Letters and digits of which every match has one run. Empty where that is not plain to see."""
    if _HARD_TO_READ(pattern):
        return []
    depth, branches = 0, [""]
    for token in (each[0] for each in _EACH_TOKEN(pattern)):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if token == "|" and not depth:
            branches.append("")
        elif token[0] in "?*{":  # What it follows may be absent.
            branches[-1] = branches[-1][:-1] + " "
        else:
            branches[-1] += token if not depth and token.isascii() and token.isalnum() else " "
    words = [max(branch.split(), key=len, default="") for branch in branches]
    return words if all(words) else []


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
