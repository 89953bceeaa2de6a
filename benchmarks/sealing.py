"""The share of a sync that sealing takes, and the time of an audit."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import peers
from long_session import LongSession
from measure import grow, run, warm

# A sync command that notes how long it spent sealing, imports included.
TIMED_SYNC = """
import sys, time
from tracekeep.cli.main import main
from tracekeep.sync import run as sync

def timed(*arguments, seal=sync.seal):
    started = time.perf_counter()
    seal(*arguments)
    open(sys.argv[1], "w").write(str(time.perf_counter() - started))

sync.seal = timed
main(["sync"])
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        home, note = Path(folder, "home"), Path(folder, "seconds")
        environment = peers.environment(home, Path(folder, "data"))

        def sync():
            whole = run([sys.executable, "-c", TIMED_SYNC, note], environment).seconds
            return float(note.read_text()), whole

        def report(title, runs):
            sealing, whole = map(median, zip(*runs, strict=True))
            print(f"{title}: {sealing:.3f} of {whole:.3f} s, {sealing / whole:.1%}", flush=True)

        grow(home, 14)
        warm(home)
        report("Cold sync of 1 GB", [sync()])
        started = time.perf_counter()
        memory = run([peers.TRACEKEEP, "audit"], environment).memory
        print(f"audit: {time.perf_counter() - started:.1f} s, {memory / 1e6:.0f} MB")
        session = LongSession(home, 1_000_000)
        sync()
        report("One turn appended", [(session.add_turn(), sync())[1] for _ in range(7)])


if __name__ == "__main__":
    main()
