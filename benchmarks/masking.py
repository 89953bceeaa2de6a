"""The CPU time of masked searches and exports on the public corpus, beside an earlier release."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import peers

from tracekeep import History
from tracekeep.mcp.tools import Tools
from tracekeep.secrets import mask

WORDS = "error test file function import config return python build install"
SOURCE = Path(__file__).parents[1] / "src"


def search(data):
    """Print what ten searches take, and then the same again. Both releases run this."""
    mask("A server loads the rules as it starts.")
    with History(data, masked=True) as history:
        history.warn_behind = False
        for _ in range(2):
            started = time.process_time()
            for word in WORDS.split():
                Tools(history).search(word).text()
            print(time.process_time() - started)


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Release:
    def __init__(self, python, home, **variables):
        home.mkdir()
        self.python, self.data = python, home / "data"
        self.environment = peers.environment(home, self.data) | variables
        self.command("sync", peers.PUBLIC)

    def run(self, *arguments):
        command = [self.python, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, check=True).stdout

    def command(self, *arguments):
        """The CPU time of the whole process."""
        before = cpu_of_children()
        self.run("-m", "tracekeep", *arguments)
        return cpu_of_children() - before

    def searches(self):
        return list(map(float, self.run(__file__, "--search", self.data).split()))

    def forget_findings(self):
        (self.data / "findings.db").unlink(missing_ok=True)

    def times(self, session):
        self.forget_findings()
        yield "Ten searches, the first time", self.searches()[0]
        in_new_process, repeated = self.searches()
        yield "Ten searches, later, in a new process", in_new_process
        yield "Ten searches, repeated in one process", repeated
        for label, arguments in {
            "`export` of the largest Session": ["export", session],
            "`export --all -f jsonl`": ["export", "--all", "-f", "jsonl"],
        }.items():
            self.forget_findings()
            yield f"{label}, the first time", self.command(*arguments)
            yield f"{label}, later", self.command(*arguments)
        yield "`secrets`", self.command("secrets")


def compare(earlier, rounds):
    times = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        releases = {"Earlier": Release(earlier, Path(scratch, "earlier"))} if earlier else {}
        releases["Now"] = Release(sys.executable, Path(scratch, "now"), PYTHONPATH=str(SOURCE))
        with History(releases["Now"].data) as history:
            history.warn_behind = False
            largest = max(history.sessions(limit=0).sessions, key=lambda each: each.items)
        for _ in range(rounds):
            for name, release in releases.items():
                for job, seconds in release.times(largest.native_id):
                    times[job][name].append(seconds)
    print(f"The largest Session has {largest.items:,} Items.\n")
    print("| Job |", *(f"{name} |" for name in releases))
    print("|---|" + "---:|" * len(releases))
    for job, by_release in times.items():
        print(f"| {job} |", *(f"{min(each):.2f} s |" for each in by_release.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", help="a Python that has an earlier release installed")
    parser.add_argument("--rounds", type=int, default=5, help="the least time of these is shown")
    parser.add_argument("--search", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.search:
        search(options.search)
    else:
        compare(options.earlier, options.rounds)


if __name__ == "__main__":
    main()
