"""Cold and incremental syncs, beside agentsview and Trace Index."""

import argparse
import shutil
import tempfile
from pathlib import Path
from statistics import median

import peers
from long_session import LongSession
from measure import files_in, grow, run, size_of, warm


def report(title, seconds, notes=None):
    print(f"\n{title}")
    for tool, taken in seconds.items():
        ratio = median(taken) / median(seconds["tracekeep"])
        each = " ".join(f"{value:.2f}" for value in taken)
        print(
            f"  {tool:12} {median(taken):8.2f} s {ratio:5.1f}x  {(notes or {}).get(tool, '')}  ({each})",
            flush=True,
        )


def cold(home, scratch, commands, rounds):
    seconds, cpu = {tool: [] for tool in commands}, {tool: [] for tool in commands}
    notes = {}
    for _ in range(rounds):
        for tool, command in commands.items():
            shutil.rmtree(scratch / tool, ignore_errors=True)
            warm(home)
            taken = run(command, peers.environment(home, scratch / tool))
            seconds[tool].append(taken.seconds)
            cpu[tool].append(taken.cpu)
            notes[tool] = (
                f"CPU {median(cpu[tool]):.2f} s, disk {size_of(scratch / tool) / 1e6:,.0f} MB, memory {taken.memory / 1e6:,.0f} MB"
            )
    report(
        f"Cold sync of {size_of(home) / 1e6:,.0f} MB in {len(files_in(home)):,} files",
        seconds,
        notes,
    )


def incremental(home, scratch, commands, rounds):
    def sync_all(title, change):
        seconds = {tool: [] for tool in commands}
        for _ in range(rounds):
            change()
            for tool, command in commands.items():
                if sum(seconds[tool]) > 30:  # One such run says enough.
                    continue
                seconds[tool].append(run(command, peers.environment(home, scratch / tool)).seconds)
        report(title, seconds)

    session = LongSession(home, 200_000_000)
    for tool, command in commands.items():
        run(command, peers.environment(home, scratch / tool))
    sync_all("No change", lambda: None)
    sync_all("One turn appended to a 200 MB Session", session.add_turn)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=14, help="of the public corpus; 14 make 1 GB")
    parser.add_argument("--rounds", type=int, default=3, help="of the cold sync")
    parser.add_argument("--only", nargs="+", metavar="TOOL", help="peers to run; default: all")
    parser.add_argument("--home", type=Path, help="time only the cold sync of this home folder")
    parser.add_argument("--earlier", type=Path, help="another release's `tracekeep`, to run too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, public, grown = Path(folder), Path(folder, "public"), Path(folder, "grown")

        def commands(home):
            wanted = options.only and ["tracekeep", *options.only]
            found = {
                t: c for t, c in peers.sync_commands(home).items() if not wanted or t in wanted
            }
            if options.earlier:
                found["earlier"] = peers.offline([options.earlier.absolute(), "sync"])
            return found

        if options.home:
            home = options.home.resolve()
            cold(home, scratch, commands(home), options.rounds)
            return
        for name in peers.FOLDERS:
            shutil.copytree(peers.PUBLIC / name, public / name)
        cold(public, scratch, commands(public), options.rounds)
        grow(grown, options.copies)
        cold(grown, scratch, commands(grown), options.rounds)
        incremental(grown, scratch, commands(grown), 5)


if __name__ == "__main__":
    main()
