"""How much detection finds and spares on generated cases, and how fast it reads the public corpus.

To measure another release, put its `src` on PYTHONPATH.
"""

import json
import sys
import time
from pathlib import Path

import peers

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.credentials import PASSWORDS, TOKENS, noise
from support.syntaxes import VIEWS, cases, is_masked_whole, samples

from tracekeep.secrets import find, mask, mask_record
from tracekeep.secrets.detection import byte_spans

ROUNDS = 10
BLOCK = 64_000
# Each is repeated, to see that four times the text takes about four times as long.
HOSTILE = [
    "password=",
    'password: "',
    "password,",
    f"user,password\nann,{noise(12)}\n",
    f'token("{noise(12)}"),(',
    f"{noise(12)} is the key ",
    "password=a$\\nQ!",
    "pass\x1b[0m=",
    "\\",
    "a://b:",
    "a://b:c@",
    "a:b@tcp(",
    "*:*:*:*:",
    "curl -u a:b ",
    "mysql -pabcdefg1 ",
]


def accuracy():
    syntaxes = cases("passwords") + cases("secrets") + cases("others")
    for label, generators in (("Tokens", TOKENS), ("Passwords with signs", PASSWORDS)):
        made = list(samples(syntaxes, generators, ROUNDS, seed=1))
        share = sum(is_masked_whole(find, *each) for each in made) / len(made)
        print(f"{label}: {share:.1%} of {len(made):,} masked whole, in {len(syntaxes)} syntaxes")
    code = cases("code") + cases("harder-code")
    touched = sum(
        any(find("".join(view(text, "", ""))) for view in VIEWS.values()) for text in code
    )
    print(f"Plain code: {touched} of {len(code)} lines touched")


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)


def decoded(record):
    try:
        return json.loads(record)
    except ValueError:  # The corpus has damaged lines, which are masked as text.
        return record.decode(errors="replace")


def cpu_seconds(function, inputs):
    started = time.process_time()
    for each in inputs:
        function(each)
    return time.process_time() - started


def blocks(data):
    return [data[start : start + BLOCK] for start in range(0, len(data), BLOCK)]


def public_corpus():
    """Its Records, and their strings."""
    records = [
        line
        for path in sorted(peers.PUBLIC.rglob("*.jsonl"))
        for line in path.read_bytes().splitlines()
    ]
    if not records:
        sys.exit(f"There are no traces in {peers.PUBLIC}.")
    return records, [text for record in records for text in strings(decoded(record))]


def corpus():
    _, texts = public_corpus()
    values = {text[start:end] for text in texts for _, start, end in find(text)}
    lines = sum(text.count("\n") + 1 for text in texts)
    print(f"The public corpus: {len(values)} values found in {lines:,} lines")


def speed():
    records, texts = public_corpus()
    long = [text for text in texts if len(text) > 256]
    print("\n| Work | MB | MB for a CPU second |\n|---|---:|---:|")
    for label, function, inputs in [
        ("`mask`, each string", mask, texts),
        ("`mask`, strings over 256 characters", mask, long),
        ("`mask_record`, each Record", mask_record, records),
        ("`byte_spans`, blocks of Records", byte_spans, blocks(b"\n".join(records))),
    ]:
        size = sum(map(len, inputs)) / 1e6
        print(
            f"| {label} | {size:.0f} | {size / min(cpu_seconds(function, inputs) for _ in range(3)):.1f} |"
        )


def growth():
    print("\n| Repeated | 50 kB | 200 kB |\n|---|---:|---:|")
    for unit in HOSTILE:
        times = [cpu_seconds(find, [unit * (size // len(unit))]) for size in (50_000, 200_000)]
        print(f"| `{unit!a}` | {times[0]:.2f} s | {times[1]:.2f} s |")


if __name__ == "__main__":
    find("The rules are compiled on first use.")
    for part in (accuracy, corpus, speed, growth):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
