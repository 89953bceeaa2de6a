"""What someone with no key can do to a proof while its hashes still hold, and a few blunt edits."""

import copy
from base64 import b64decode, b64encode
from hashlib import sha256

from ledger.support import as_subtree
from support.mutation import mutated_field, mutated_list


def without(line, *names):
    return {name: value for name, value in line.items() if name not in names}


def as_hidden(record, **reason):
    fingerprint = sha256(record["text"].encode()).digest()
    commitment = sha256(b64decode(record["salt"]) + fingerprint).digest()
    return {"type": "hidden", "commitments": b64encode(commitment).decode(), **reason}


def replacements(line):
    """Yield the lines that could stand in the place of one."""
    yield from ([], [line, line], [line | {"type": "later"}])
    yield from ([without(line, name)] for name in line)
    if line["type"] == "entry" and {"position", "hash"} <= line.keys():
        yield from ([as_subtree(line)], [without(line, "body", "salt", "signature")])
        yield [without(line, "body", "salt") | {"reason": "erased"}]
    if line["type"] == "record" and {"salt", "text"} <= line.keys():
        yield [as_hidden(line)]
        yield from ([as_hidden(line, reason=reason)] for reason in ("secret", "forgotten"))


def each_edit(lines):
    """Every replacement of one line, and every run of lines taken out."""
    for at, line in enumerate(lines):
        yield from ([*lines[:at], *new, *lines[at + 1 :]] for new in replacements(line))
        yield from (lines[:at] + lines[stop:] for stop in range(at + 2, len(lines)))


def some_edits(dice, lines, donors):
    """Strip a few lines or the whole tail, and perhaps change a member or move a line."""
    lines = copy.deepcopy(lines)
    if dice.random() < 0.3:
        start = dice.randrange(1, len(lines))
        tail = [as_subtree(one) for one in lines[start:] if one["type"] == "entry"]
        lines[start:-1] = tail + [one for one in lines[start:-1] if one["type"] == "subtree"]
    for _ in range(dice.randrange(4)):
        at = dice.randrange(len(lines))
        if "type" in lines[at]:
            lines[at : at + 1] = dice.choice(list(replacements(lines[at])))
    if dice.random() < 0.3:
        at = dice.randrange(len(lines))
        lines[at] = mutated_field(dice, lines[at], dice.choice(donors))
    return mutated_list(dice, lines, donors) if dice.random() < 0.2 else lines
