"""`batch` beside a cold `sync` on the same cores, and the Parquet export."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import peers
import psutil
from measure import files_in, grow, size_of, warm


def measured(arguments, scratch):
    """Seconds, CPU seconds of all its processes, the first one's peak memory, and its report."""
    names = ("PATH", "KF_RULE_CACHE_DIR")
    environment = {name: os.environ[name] for name in names if name in os.environ}
    environment |= {"HOME": str(scratch / "home"), "TRACEKEEP_DATA": str(scratch / "data")}
    environment |= {"RAY_TMPDIR": str(scratch)}
    used, memory = {}, 0
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = psutil.Popen(
            [peers.TRACEKEEP, *arguments, "--json"], env=environment, stdout=output
        )
        while True:
            # Sampled, since Ray's workers are not waited for by a parent that would count them.
            with suppress(psutil.Error):
                memory = max(memory, process.memory_info().rss)
                for each in (process, *process.children(recursive=True)):
                    used[each.pid] = sum(each.cpu_times()[:2])
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                if process.wait(0.25):
                    sys.exit(f"{arguments} failed")
                break
        seconds = time.perf_counter() - started
        output.seek(0)
        return seconds, sum(used.values()), memory, json.load(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=70, help="of the public corpus; 70 make 5 GB")
    parser.add_argument("--home", type=Path, help="use this folder of traces instead")
    parser.add_argument("--all", action="store_true", help="also exports, --no-mask and --no-text")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "home").mkdir()
        if not (home := options.home):
            grow(home := scratch / "traces", options.copies)
        size, out = size_of(home), scratch / "out"
        print(f"{size / 1e6:,.0f} MB in {len(files_in(home)):,} files, {psutil.cpu_count()} cores")
        # Compiles the rules for secrets, which a machine does once.
        subprocess.run(
            [sys.executable, "-c", "from tracekeep.secrets import mask; mask('x' * 99)"],
            env={**os.environ, "HOME": str(scratch / "home")},
            check=True,
        )

        def show(title, arguments, sync=None):
            seconds, cpu, memory, report = measured(arguments, scratch)
            line = f"{title:18} {seconds:6.1f} s {cpu:6.1f} CPU s {memory / 1e6:5.0f} MB"
            if out.exists():
                line += f", output {size_of(out) / 1e6:,.0f} MB"
            if sync:
                line += f", {sync[0] / seconds:.0%} of sync's rate, {sync[1] / cpu:.0%} by CPU time"
                line += f", {report['parts']} parts, {report['regrouped']} files regrouped"
            print(line, flush=True)
            return seconds, cpu, report

        warm(home)
        sync = show("sync", ["sync", home])
        for flags in ([], ["--no-mask"], ["--no-text"])[: 3 if options.all else 1]:
            warm(home)
            rows = show(" ".join(["batch", *flags]), ["batch", home, out, *flags], sync)[2]["rows"]
            if any(
                rows[relation] != sync[2][relation] for relation in ("sessions", "items", "records")
            ):
                sys.exit(f"batch has {rows}, and sync {sync[2]}")
            if not flags:
                show("batch again", ["batch", home, out])
            shutil.rmtree(out)
            if options.all:
                warm(scratch / "data")
                show(" ".join(["export", *flags]), ["export", "-f", "parquet", "-o", out, *flags])
                shutil.rmtree(out)


if __name__ == "__main__":
    main()
