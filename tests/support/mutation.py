"""Seeded damage to valid files. `FUZZ=50` makes each fuzzing test fifty times as long."""

import base64
import copy
import json
import os
import random

ODD_VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2,
    63,
    2**31,
    2**53,
    2**62 - 1,
    2**63,
    2**64,
    10**30,
    -(2**63),
    0.5,
    1e308,
    "",
    " ",
    "\0",
    "\n",
    "\x1b[2J",
    "\ud800",
    "é行",
    "x" * 5000,
    "AAAA",
    "A" * 43 + "=",
    [],
    {},
    [[]],
    [None],
    [1],
    ["a"],
    {"a": 1},
    {"$content": 1},
    {"sha256": "0" * 64, "bytes": 1, "media_type": "text/plain"},
]


def rounds(count):
    """Yield a generator of random numbers for each round."""
    return map(random.Random, range(count * int(os.environ.get("FUZZ", "1"))))


def mutated_bytes(dice, data):
    at = dice.randrange(len(data) + 1)
    stop, other = at + dice.choice([1, 1, 2, 8, 64]), dice.randrange(len(data) + 1)
    flipped = bytes(byte ^ 1 << dice.randrange(8) for byte in data[at : at + 1])
    return dice.choice(
        [
            data[:at] + flipped + data[at + 1 :],
            data[:at] + dice.randbytes(1) + data[at + 1 :],
            data[:at] + data[stop:],
            data[:stop] + data[at:],
            data[:at] + data[other : other + stop - at] + data[stop:],
            data[:at]
            + dice.choice([b"\n", b"\r", b" ", b"\0", b"+", b"=", b"0", b"\xff", "— ".encode()])
            + data[at:],
            data[:at],
        ]
    )


def mutated_text(dice, text):
    return mutated_bytes(dice, text.encode(errors="replace")).decode(errors="surrogateescape")


def mutated_list(dice, items, donors=()):
    """Drop, repeat, swap, move or cut off items, or splice in those of another valid list."""
    items, pool = list(items), dice.choice([items, *donors])
    if not items or not pool:
        return list(pool)
    at, other, start = (dice.randrange(len(each)) for each in (items, items, pool))
    match dice.randrange(7):
        case 0:
            del items[at : at + dice.choice([1, 1, 2, 5])]
        case 1:
            items.insert(other, items[at])
        case 2:
            items[at], items[other] = items[other], items[at]
        case 3:
            items.insert(other, items.pop(at))
        case 4:
            items[at : at + dice.randrange(2)] = pool[start : start + dice.choice([1, 1, 3])]
        case 5:
            items[at:] = pool[dice.choice([start, at]) :]
        case 6:
            items[at:] = items[-1:]
    return items


def _slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _slots(value[key])


def mutated_field(dice, value, donors=()):
    """Change one field at any depth: to nothing, to nonsense, a little, or to another's value."""
    value = copy.deepcopy(value)
    if not (slots := list(_slots(value))):
        return value
    holder, key = dice.choice(slots)
    old, way = holder[key], dice.randrange(6)
    if way == 0:
        del holder[key]
    elif way == 1:
        holder[key] = dice.choice(ODD_VALUES)
    elif way in (2, 3):
        others = [slot for donor in (value, *donors) for slot in _slots(donor)]
        alike = [slot for slot in others if slot[1] == key] if way == 2 else others
        source, name = dice.choice(alike)
        holder[name if isinstance(holder, dict) and isinstance(name, str) else key] = copy.deepcopy(
            source[name]
        )
    elif isinstance(old, int):
        holder[key] = old + dice.choice([-2, -1, 1, 2])
    elif isinstance(old, list):
        holder[key] = mutated_list(dice, old)
    elif isinstance(old, str):
        holder[key] = _mutated_string(dice, old)
    return value


def _mutated_string(dice, text):
    """Go inside the lines or the base64 that it may hold."""
    if "\n" in text and dice.random() < 0.5:
        return "".join(mutated_list(dice, text.splitlines(keepends=True)))
    try:
        return base64.b64encode(mutated_bytes(dice, base64.b64decode(text, validate=True))).decode()
    except ValueError:
        return mutated_text(dice, text)


def mutated_lines(dice, lines, donors=()):
    """Damage JSON Lines in up to three ways, and return the file."""
    for _ in range(dice.choice([1, 1, 1, 2, 3])):
        if dice.random() < 0.4 or not lines:
            lines = mutated_list(dice, lines, donors)
        else:
            at = dice.randrange(len(lines))
            changed = mutated_field(dice, lines[at], dice.choice([lines, *donors]))
            lines = [*lines[:at], changed, *lines[at + 1 :]]
    data = b"".join(json.dumps(line).encode() + b"\n" for line in lines)
    return mutated_bytes(dice, data) if dice.random() < 0.1 else data
