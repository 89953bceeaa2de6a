"""Places where a credential stands, and lines that only look like such places.

In the text files each line is a case. `§` stands for the value, and `⏎` for a line's end.
"""

import json
import random
import re
from pathlib import Path

_PLACE = "§"


def cases(name):
    lines = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines]


def _escaped(text):
    return json.dumps(text)[1:-1]


def _prefixed(prefix):
    def wrap(before, value, after):
        lines = f"{before}\0{after}".split("\n")
        text = "\n".join(prefix.format(number) + line for number, line in enumerate(lines, 9))
        before, after = text.split("\0")
        return before, value, after

    return wrap


def _coloured(before, value, after):
    return re.sub(r"[A-Za-z]+", "\x1b[1;34m\\g<0>\x1b[0m", before), value, "\x1b[K" + after


def _in_json(before, value, after):
    return '{"output":"' + _escaped(before), _escaped(value), _escaped(after) + '","code":0}'


# How tools show text. Each takes and gives what is before the value, the value, and what is after.
VIEWS = {
    "plain": lambda *parts: parts,
    "among lines": lambda before, value, after: (
        "$ cat notes\n" + before,
        value,
        after + "\n$ ls\n",
    ),
    "cat -n": _prefixed("{:6}\t"),
    "numbered": _prefixed("{:6}→"),
    "grep -n": _prefixed("conf/app.txt:{}:"),
    "diff": _prefixed("+"),
    "coloured": _coloured,
    "JSON": _in_json,
    "JSON twice": lambda *parts: _in_json(*_in_json(*parts)),
}


def samples(syntaxes, generators, rounds, seed=0):
    """Each syntax with each generator, in a view chosen by chance: `(before, value, after)`."""
    rng = random.Random(seed)
    for syntax in syntaxes * rounds:
        before, after = syntax.split(_PLACE)
        for generate in generators.values():
            yield rng.choice(list(VIEWS.values()))(before, generate(rng), after)


def is_masked_whole(find, before, value, after):
    start, end = len(before), len(before) + len(value)
    return any(each.start <= start and end <= each.end for each in find(before + value + after))
