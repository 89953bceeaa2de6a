"""Numbers, times and paths as people read them."""

import os
import time
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tracekeep.query.sessions import Session


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(bytes_: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if bytes_ < 1000:
            return f"{bytes_:.{1 if bytes_ < 10 and unit != 'B' else 0}f} {unit}"
        bytes_ /= 1000
    return f"{bytes_:.1f} TB"


def rounded(number: float) -> str:
    for unit in ("", "k", "M"):
        if number < 999.5:
            return f"{number:.{int(number < 99.95 and unit != '')}f}{unit}"
        number /= 1000
    return f"{number:,.1f}B"


def dollars(cost: float | None, unpriced_calls: int = 0) -> str:
    """A `+` says that some calls have no price."""
    if cost is None:
        return "unpriced"
    return f"${cost:,.{4 if 0 < cost < 0.01 else 2}f}" + "+" * bool(unpriced_calls)


def duration(ms: float | None) -> str:
    if ms is None:
        return ""
    for unit, length in (("h", 3_600_000), ("min", 60_000), ("s", 1000)):
        if ms >= length:
            return f"{ms / length:,.1f} {unit}"
    return f"{ms:.0f} ms"


def about(session: "Session") -> str:
    kind = "subagent: " if session.delegated_from else "fork: " if session.forked_from else ""
    return kind + " ".join((session.name or session.opening or "").split())[:100]


def quoted(argument: str) -> str:
    from shlex import quote

    return quote(argument)


def local_time(at: int | None) -> str:
    return "" if at is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(at // 1000))


def project_name(directory: str | None) -> str:
    return (directory or "").replace("\\", "/").rstrip("/").rpartition("/")[2]


def short_path(path: str) -> str:
    home = os.path.join(os.path.expanduser("~"), "")
    return os.path.join("~", path.removeprefix(home)) if path.startswith(home) else path


def command(arguments: str) -> str:
    """A command to suggest, for the same data folder as this one."""
    data = click.get_current_context().meta.get("data")
    return f"tracekeep {f'--data {quoted(str(data))} ' if data else ''}{arguments}"


def not_watching() -> str:
    return (
        "Nothing is capturing in the background, and runtimes delete old history. "
        f"To fix that: {command('watch --install')}"
    )
