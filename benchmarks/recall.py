"""How often a question from memory finds its Session, beside agentsview, and how long it takes."""

import argparse
import csv
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import peers
from asking import EVERY_SESSION, daemon, stay_on_loopback, timed, whole
from measure import grow, warm

from tracekeep import History

QUESTIONS = peers.SHARED / "corpus" / "questions" / "recall.tsv"


class Question(NamedTuple):
    kind: str
    text: str
    # The native ids of the Sessions that answer it.
    sessions: list[str]


def read_questions(path):
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [Question(row["kind"], row["question"], row["sessions"].split(",")) for row in rows]


def ours(history, text, **options):
    return [session.native_id for session in history.search(text, **options).sessions]


def theirs(environment, options, text):
    command = [peers.AGENTSVIEW, "session", "search", "--json", "--limit", "20", *EVERY_SESSION]
    done = subprocess.run([*command, *options, "--", text], env=environment, capture_output=True)
    if done.returncode:
        print(f"agentsview refused {text!r}: {done.stderr.decode().strip()}")
        return []
    # It writes a Session's runtime before its id.
    return [each["session_id"].rpartition(":")[2] for each in json.loads(done.stdout)["matches"]]


def score(name, ask, questions):
    """A Session's place is among the different Sessions of the first 20 hits."""
    first, in_five = 0, dict.fromkeys((question.kind for question in questions), 0)
    for question in questions:
        is_right = [each in question.sessions for each in dict.fromkeys(ask(question.text))]
        first += any(is_right[:1])
        in_five[question.kind] += any(is_right[:5])
    kinds = ", ".join(f"{kind} {count}" for kind, count in in_five.items())
    print(f"{name:20}{sum(in_five.values()):>11}{first:>7}   {kinds}")


def compare(home, scratch, questions):
    print(f"{f'Of {len(questions)} questions':20}{'first five':>11}{'first':>7}")
    whole([peers.TRACEKEEP, "sync", home], peers.environment(home, scratch / "tracekeep"))()
    with History(scratch / "tracekeep") as history:
        score("tracekeep", partial(ours, history), questions)
        score("tracekeep --exact", partial(ours, history, exact=True), questions)
    with History(scratch / "tracekeep", masked=True) as history:
        score("tracekeep, masked", partial(ours, history), questions)
    if not peers.AGENTSVIEW.exists():
        print("agentsview is left out. `make peers` installs it.")
        return
    environment = peers.environment(home, scratch / "agentsview")
    whole([peers.AGENTSVIEW, "sync"], environment)()
    del environment["AGENTSVIEW_NO_DAEMON"]
    with daemon(environment):
        score("agentsview", partial(theirs, environment, []), questions)
        score("agentsview --fts", partial(theirs, environment, ["--fts"]), questions)


def time_questions(data, questions):
    warm(data)
    environment = peers.environment(data / "no-home", data)
    with History(data) as history:
        ways = {
            "Python": lambda text: partial(history.search, text),
            "command": lambda text: whole(
                [peers.TRACEKEEP, "search", "--json", "--", text], environment
            ),
        }
        for name, way in ways.items():
            times = timed(1, *(way(question.text) for question in questions))
            slow = quantiles(times, n=10)[-1]
            print(f"{name:8} median {median(times):.0f} ms, nine in ten within {slow:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, default=peers.PUBLIC)
    parser.add_argument("--questions", type=Path, default=QUESTIONS)
    parser.add_argument("--copies", type=int, default=14, help="For the times; 0 leaves them out.")
    options = parser.parse_args()
    stay_on_loopback()
    questions = read_questions(options.questions)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ["HOME"] = temporary
        compare(options.home, scratch, questions)
        if options.copies:
            grow(scratch / "home", options.copies)
            whole([peers.TRACEKEEP, "sync"], peers.environment(scratch / "home", scratch / "big"))()
            print(f"\nOn {options.copies} copies of the public corpus:")
            time_questions(scratch / "big", questions)


if __name__ == "__main__":
    main()
