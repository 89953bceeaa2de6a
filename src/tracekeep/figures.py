"""How figures and paths are written for people, alike in the terminal and on pages."""


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(bytes_: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if bytes_ < 999.5:
            return f"{bytes_:.{1 if bytes_ < 10 and unit != 'B' else 0}f} {unit}"
        bytes_ /= 1000
    return f"{bytes_:.1f} TB"


def rounded(number: float) -> str:
    for unit in ("", "k", "M"):
        if number < 999.5:
            return f"{number:.{int(number < 99.95 and unit != '')}f}{unit}"
        number /= 1000
    return f"{number:,.1f}B"


def cost(usd: float | None, short_calls: int = 0) -> str:
    """A `+` says that some calls have no price, or only a lower bound."""
    if usd is None:
        return "unpriced"
    return f"${usd:,.{4 if 0 < usd < 0.01 else 2}f}{'+' if short_calls else ''}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    if milliseconds < 999.5:
        return f"{max(milliseconds, 0):.0f} ms"
    if milliseconds < 59_950:
        return f"{round(milliseconds / 1000, 1):g} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return (
        f"{minutes // 60:,} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
    )


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def last_parts(path: str | None, parts: int = 1) -> str:
    """Of a path from any system. The very last is a project's name."""
    return "/".join((path or "").replace("\\", "/").rstrip("/").split("/")[-parts:])
