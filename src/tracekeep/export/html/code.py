"""Code cut into pieces by kind, for colouring. Pygments does the lexing."""

from __future__ import annotations

import re
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Lexers are regular expressions, which can be slow on long or odd text. That stays plain.
_LONGEST, _LONGEST_LINE = 20_000, 1_000
# A Pygments lexer, and what else a Markdown fence or a file's ending may call its language.
_LANGUAGES = {
    "bash": "sh shell zsh",
    "console": "shell-session",
    "cpp": "c h c++ cc hpp",
    "csharp": "cs",
    "css": "",
    "docker": "dockerfile",
    "go": "golang",
    "html": "",
    "java": "",
    "json": "jsonc jsonl",
    "kotlin": "kt kts",
    "lua": "",
    "make": "makefile mk",
    "powershell": "ps1",
    "python": "py pyi",
    "ruby": "rb",
    "rust": "rs",
    "sql": "",
    "swift": "",
    "toml": "",
    "typescript": "ts tsx javascript js jsx mjs cjs",
    "xml": "svg plist",
    "yaml": "yml",
}
_LEXERS = {name: lexer for lexer, more in _LANGUAGES.items() for name in (lexer, *more.split())}
# By the start of a token's type.
_KINDS: dict[tuple[str, ...], str] = {
    ("Comment",): "comment",
    ("Keyword",): "keyword",
    ("Operator", "Word"): "keyword",
    ("Literal", "String"): "string",
    ("Literal", "Number"): "number",
    **{("Name", each): "name" for each in ("Function", "Class", "Tag", "Variable", "Decorator")},
}


def language_of(path: str) -> str:
    return re.split(r"[./\\]", path)[-1]


def pieces(code: str, language: str) -> list[tuple[str, str]]:
    """Each with its kind, which is empty for plain text. Together they are exactly the code."""
    name = _LEXERS.get(language.lower())
    if not name or len(code) > _LONGEST or max(map(len, code.split("\n"))) > _LONGEST_LINE:
        return [("", code)]
    tokens = _lexer(name).get_tokens_unprocessed(f"{code}\n")
    runs = groupby(tokens, lambda each: _KINDS.get(each[1][:2]) or _KINDS.get(each[1][:1], ""))
    found = [(kind, "".join(text for _, _, text in run)) for kind, run in runs]
    # Some lexers drop or repeat text that they do not expect.
    if "".join(text for _, text in found) != f"{code}\n":
        return [("", code)]
    return [*found[:-1], (found[-1][0], found[-1][1][:-1])]


@cache
def _lexer(name: str) -> Lexer:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(name)
