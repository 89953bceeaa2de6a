"""Check that tracekeep installs with no compiler on other platforms. Nothing is installed.

pip takes the newest release that fits, whether or not that has a wheel. So each install is resolved
that way first, and then again with those very releases and wheels alone.
"""

import os
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
PLATFORMS = {
    "macOS, Apple silicon": "aarch64-apple-darwin",
    "macOS, Intel": "x86_64-apple-darwin",
    "Windows, x86-64": "x86_64-pc-windows-msvc",
    "Windows, Arm": "aarch64-pc-windows-msvc",
    "Linux, aarch64": "aarch64-manylinux_2_28",
}
PYTHONS = ("3.11", "3.14")
OLDEST_MACOS = "14.0"
# What has no wheels, by platform and Python. README.md states the same.
LACKING = {
    ("macOS, Intel", "3.11"): {"ray"},
    ("macOS, Intel", "3.14"): {"ray", "semantic"},
    ("Windows, Arm", "3.11"): {
        "base",
        "chain",
        "otlp",
        "parquet",
        "postgres",
        "ray",
        "semantic",
        "timestamp",
    },
    ("Windows, Arm", "3.14"): {"parquet", "postgres", "ray", "timestamp"},
}


def resolve(uv: str, *options: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [uv, "pip", "compile", str(PROJECT), "--quiet", "--no-header", "--no-annotate", *options],
        env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        capture_output=True,
        text=True,
        check=False,
    )


def problem(uv: str, platform: str, python: str, extra: str) -> str | None:
    options = [f"--python-platform={platform}", f"--python-version={python}"]
    options += [] if extra == "base" else [f"--extra={extra}"]
    done = resolve(uv, *options)
    if not done.returncode:
        with tempfile.TemporaryDirectory() as folder:
            newest = Path(folder, "newest.txt")
            newest.write_text(done.stdout)
            done = resolve(uv, *options, "--only-binary=:all:", f"--constraints={newest}")
    if done.returncode and "No solution found" not in done.stderr:
        raise SystemExit(done.stderr)  # The registry is out of reach, say.
    reason = done.stderr.partition("Because ")[2] or done.stderr
    return textwrap.shorten(reason, 100) if done.returncode else None


def main(uv: str) -> int:
    extras = tomllib.loads(PROJECT.read_text("utf-8"))["project"]["optional-dependencies"]
    installs = ["base", *(extra for extra in extras if extra != "dev")]
    surprises = 0
    for name, platform in PLATFORMS.items():
        for python in PYTHONS:
            with ThreadPoolExecutor(4) as pool:
                reasons = pool.map(partial(problem, uv, platform, python), installs)
            lacking = {extra: why for extra, why in zip(installs, reasons, strict=True) if why}
            working = [extra for extra in installs if extra not in lacking]
            expected = LACKING.get((name, python), set())
            print(f"{name}, Python {python}: {', '.join(working) or 'nothing'}")
            for extra, reason in lacking.items():
                print(f"  not {extra}: {reason}")
            if lacking.keys() != expected:
                print(f"  UNEXPECTED: the manual has {sorted(expected)} as lacking")
                surprises += 1
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
