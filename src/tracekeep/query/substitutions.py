"""What a script searches for and replaces, by `sed -i`, `perl -i` or `.replace("old", "new")`.

A pattern is read as plain text with anchors. One that means more predicts lines that the file does
not have, and so is no evidence for blame.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

from tracekeep.runtimes.edits.commands import unescaped
from tracekeep.runtimes.edits.runs import runs_in

_EXPRESSIONS = re.compile(
    r"(?<![A-Za-z])s([^\w\s\\])((?:\\.|(?!\1)[^\\\n])++)\1((?:\\.|(?!\1)[^\\\n])*+)\1(\w*)"
).findall
_STRING = r"""("{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')"""
_CALLS = re.compile(rf"\.replace(?:All)?\(\s*(?>{_STRING})\s*,\s*(?>{_STRING})", re.DOTALL).findall
_PARTS = re.compile(r"\[\[:[<>]:\]\]|\\?.").findall
_CONTROLS = {r"\n": "\n", r"\t": "\t"}
_ANCHORS = {"^": "^", "$": "$", r"\Q": "", r"\E": ""} | dict.fromkeys(
    (r"\b", r"\<", r"\>", "[[:<:]]", "[[:>:]]"), r"\b"
)
# How a script comes by files that it does not name.
FINDS_FILES = re.compile(r"\b(?:xargs|find|r?glob|walk)\b|\*\.\w|\$\((?:git |grep|rg)").search
# All of an expression, with no address, group, class or repetition.
_IS_PLAIN = re.compile(
    r"s([/|#,@:])(?![$])\^?(?:\\[./]|(?!\1)[^\\\n*+?|^$(){}[\]])++\$?\1"
    r"(?:\\[/&]|(?!\1)[^\\\n])*+\1g?"
).fullmatch
_IS_PLAIN_OPTION = re.compile(r"-[eEr]|-i(?:\.\w+)?|").fullmatch
# Substitutions that feed each other can double a text again and again.
_MOST_GROWTH = 10


class Substitution(NamedTuple):
    pattern: re.Pattern[str]
    new: str
    is_once_a_line: bool = False

    def made_in(self, text: str) -> str:
        parts = text.split("\n") if self.is_once_a_line else [text]
        count = int(self.is_once_a_line)
        return "\n".join(self.pattern.sub(lambda _: self.new, each, count) for each in parts)


def substituted(script: str, text: str) -> str:
    """What the script's substitutions would make of a text."""
    longest = _MOST_GROWTH * (len(text) + len(script))
    for each in (*_of_editors(script), *_of_calls(script)):
        if len(text) + len(each.pattern.findall(text)) * len(each.new) < longest:
            text = each.made_in(text)
    return text


def is_one_plain_sed(script: str) -> bool:
    """Whether `substituted` does what the script does to the files that it edits in place."""
    editors = [run for run in runs_in(script) if run.program in ("sed", "gsed", "perl")]
    if len(editors) != 1 or editors[0].program == "perl" or editors[0].is_conditional:
        return False
    if not all(each.is_known for each in editors[0].arguments):
        return False
    words = [each.text for each in editors[0].arguments]
    others = [word for word in words if not _IS_PLAIN_OPTION(word)]
    count = words.count("-e") or 1
    is_alone = len([*_of_editors(script), *_of_calls(script)]) == count
    expressions, files = others[:count], others[count:]
    return is_alone and all(map(_IS_PLAIN, expressions)) and not any(f[0] == "-" for f in files)


def _of_editors(script: str) -> Iterator[Substitution]:
    for run in runs_in(script):
        # `find` and `xargs` have the program among their arguments.
        words = [run.program, *(each.text for each in run.arguments)]
        own = list(dropwhile(lambda word: word not in ("sed", "gsed", "perl"), words))
        if not any(re.match(r"-\w*i|--in-place", word) for word in own):
            continue
        for _, old, new, flags in (each for word in own for each in _EXPRESSIONS(word)):
            pattern = "".join(_ANCHORS.get(part, re.escape(_plain(part))) for part in _PARTS(old))
            found = "".join(_plain(part) for part in _PARTS(old) if part not in _ANCHORS)
            text = "".join(found if part == "&" else _plain(part) for part in _PARTS(new))
            if found:
                yield Substitution(re.compile(pattern, re.MULTILINE), text, "g" not in flags)


def _plain(part: str) -> str:
    return _CONTROLS.get(part, part[-1])


def _of_calls(script: str) -> Iterator[Substitution]:
    for old, new in (map(_value, strings) for strings in _CALLS(script)):
        if old:
            yield Substitution(re.compile(re.escape(old)), new)


def _value(string: str) -> str:
    quotes = 3 if string[:3] in ('"""', "'''") else 1
    return unescaped(string[quotes:-quotes], "'\"").text
