"""The examples in the manual, and how to run them.

A fenced block in `sh`, `console` or `python` is an example. One that needs something outside this
machine has a comment on the line before it: `<!-- needs: a timestamp authority -->`.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md")])
LANGUAGES = ("sh", "console", "python")
# Any other name fails the test, so that no example escapes it by being called `bash`.
NOT_RUN = ("", "text", "json", "jsonl", "toml", "yaml", "ini", "sql", "http")

_NEEDS = re.compile(r"<!--\s*needs:\s*(.+?)\s*-->", re.DOTALL)
_SERVER = re.compile(
    r"^(?!.*(?:--(?:un)?install|--remove))((?:\w+=\S+ )*tracekeep (serve|watch)\b[^#&\n]*).*$",
    re.MULTILINE,
)
_PRELUDE = """set -eo pipefail
trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT
ready() { until grep -qsE '^(Serving|Watching)' $1; do kill -0 $! || { cat $1; exit 1; }; sleep 0.05; done; }
"""


class Example(NamedTuple):
    page: str
    line: int
    language: str
    text: str
    needs: str | None

    def __str__(self):
        return f"{self.page}:{self.line}" + (f" needs {self.needs}" if self.needs else "")


def blocks_of(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "fence":
            needs = before and before.type == "html_block" and _NEEDS.search(before.content)
            name = page.relative_to(ROOT).as_posix() if page.is_relative_to(ROOT) else page.name
            yield Example(
                name,
                token.map[0] + 1,
                token.info.strip(),
                token.content,
                needs[1] if needs else None,
            )


def examples_of(page):
    return [block for block in blocks_of(page) if block.language in LANGUAGES]


def commands_of(example):
    """In a `console` block, what follows each `$ `. The rest of it is output."""
    commands, going_on = [], False
    for line in example.text.splitlines():
        if going_on:
            commands[-1] += "\n" + line
        elif example.language == "sh" or line.startswith("$ "):
            commands.append(line.removeprefix("$ "))
        else:
            continue
        going_on = _is_unfinished(commands[-1])
    return commands


def output_of(example):
    """The pieces of output that a `console` block shows. `…` stands for what is left out."""
    lines = example.text.splitlines() if example.language == "console" else []
    return [piece for line in lines if not line.startswith("$ ") for piece in line.split("…")]


def _is_unfinished(command):
    try:
        return shlex.split(command, comments=True)[-1:] in (["|"], ["&&"])
    except ValueError:  # An open quote, or a final backslash.
        return True


def script_of(example, port):
    """A server is started, waited for, and stopped when the block ends."""

    def in_background(found):
        log = f"server-{example.line}-{found.start()}.log"
        where = f" --port {port}" if found[2] == "serve" else ""
        return f"{found[1]}{where} > {log} 2>&1 &\nready {log}"

    return _PRELUDE + _SERVER.sub(in_background, "\n".join(commands_of(example))) + "\n"
