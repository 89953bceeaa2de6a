"""The CPU time of `forget`, and what forgotten secrets cost later syncs."""

import hashlib
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import peers
from measure import size_of

ROUNDS = 3


def cpu_seconds(home, data, *arguments, text=None):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    # The interpreter's own path, so that it measures this checkout.
    environment = peers.environment(home, data) | {"PYTHONPATH": ":".join(sys.path[1:])}
    before = used()
    command = [sys.executable, "-m", "tracekeep", *arguments]
    subprocess.run(command, env=environment, input=text, text=True, capture_output=True, check=True)
    return used() - before


def token(number):
    return "ghp_" + hashlib.sha256(b"%d" % number).hexdigest()[:36]


def best(home, start, *arguments, text=None):
    """Each round works on a copy of the data folder `start`. The last copy stays."""
    times, data = [], start.with_name("copy")
    for _ in range(ROUNDS):
        shutil.rmtree(data, ignore_errors=True)
        shutil.copytree(start, data)
        times.append(cpu_seconds(home, data, *arguments, text=text))
    return min(times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        home, empty, start = (Path(folder, name) for name in ("home", "empty", "start"))
        shutil.copytree(peers.PUBLIC, home)
        empty.mkdir()
        print(f"{size_of(home) / 1e6:.0f} MB of traces")
        cpu_seconds(empty, start, "sync")
        for secrets in range(101):
            if secrets in (0, 1, 10, 100):
                print(f"First sync with {secrets} secrets: {best(home, start, 'sync'):.1f} s")
            cpu_seconds(empty, start, "forget", "--secret", "--yes", text=token(secrets))
        shutil.rmtree(start)
        cpu_seconds(home, start, "sync")
        seconds = best(home, start, "forget", "--secret", "--yes", text=token(0))
        print(f"forget --secret: {seconds:.1f} s")
        seconds = best(home, start, "forget", "--older-than", "2099-01-01", "--yes")
        print(f"forget --older-than, of all: {seconds:.1f} s")


if __name__ == "__main__":
    main()
