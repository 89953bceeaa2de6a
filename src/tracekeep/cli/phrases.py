"""Numbers, times and paths as people read them."""

import os
import shlex
from datetime import datetime

import click


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(bytes_: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if bytes_ < 1000:
            return f"{bytes_:.{1 if bytes_ < 10 and unit != 'B' else 0}f} {unit}"
        bytes_ /= 1000
    return f"{bytes_:.1f} TB"


def local_time(at: int | None) -> str:
    return "" if at is None else f"{datetime.fromtimestamp(at / 1000):%Y-%m-%d %H:%M}"


def project_name(directory: str | None) -> str:
    return (directory or "").replace("\\", "/").rstrip("/").rpartition("/")[2]


def short_path(path: str) -> str:
    home = os.path.join(os.path.expanduser("~"), "")
    return os.path.join("~", path.removeprefix(home)) if path.startswith(home) else path


def command(arguments: str) -> str:
    """A command to suggest, for the same data folder as this one."""
    data = click.get_current_context().meta.get("data")
    return f"tracekeep {f'--data {shlex.quote(str(data))} ' if data else ''}{arguments}"


def not_watching() -> str:
    return (
        "Nothing is capturing in the background, and runtimes delete old history. "
        f"To fix that: {command('watch --install')}"
    )
