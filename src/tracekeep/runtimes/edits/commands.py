"""A shell script as simple commands, with their words' values and their here-documents.

`runtimes/shell.py` has the script's syntax, and no values. Its grammar also loses its way in many
here-documents, which must be right to the letter here.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

_GAP = re.compile(r"(?:[ \t\r]+|\\\n|#[^\n]*)*").match
_OPERATOR = re.compile(r"(\d*)(<<<|<<-?|&>>?|>>|>\||[<>]&|[<>](?!\())|&&|\|[|&]?|;;?|[&()\n]").match
_BARE = re.compile(r"""[^ \t\r\n;&|()<>'"\\$`*?{]+""").match
_PLAIN_WORDS = re.compile(r"(?:[\w./:=@%+,-]++(?: +|(?=[\n;]|\Z)))+").match
_IN_QUOTES = re.compile(r'[^"\\$`]+').match
_VARIABLE = re.compile(
    r"\$(?:(\w+)|\{(\w+)\}|\{[^}]{0,500}\}|\(\((?:[^()]|\([^()]*\))*\)\)|[@*#?$!-])"
)
_BACKTICKS = re.compile(r"`((?:\\.|[^`\\])*)`?", re.S).match
_C_STRING = re.compile(r"\$'((?:\\.|[^'\\])*)'", re.S).match
_BRACES = re.compile(r"\{[^\s{},]{0,200}(?:,|\.\.)").match
_IN_DOCUMENT = re.compile(r"\\([\\$`\n])|(`|\$[\w{(@*#?$!-])")
_ESCAPE = re.compile(r"\\(.)", re.S)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}
_MOST_NESTED = 16
_LONGEST_VALUE = 1 << 16


class Value(NamedTuple):
    text: str
    # If not, the text has what only a running shell could expand, as it was written.
    is_known: bool = True


class _Expansion(Struct, gc=False):
    written: str
    variable: str | None = None
    commands: "list[Command] | None" = None


Word = list[str | _Expansion]


class Redirect(Struct, gc=False):
    operator: str
    descriptor: str
    target: Word
    document: Value | None = None


class Command(Struct, gc=False):
    # What joins it to the command before: `&&`, `||`, `|` or nothing.
    joint: str = ""
    # A parenthesis is a command of that one word.
    words: list[Word] = []
    redirects: list[Redirect] = []


def commands_in(script: str) -> list[Command]:
    return _Lexer(script).commands(0)


def value_of(word: Word, variables: Mapping[str, Value]) -> Value:
    if len(word) == 1 and isinstance(word[0], str):
        return Value(word[0])
    parts = [Value(part) if isinstance(part, str) else _expanded(part, variables) for part in word]
    return Value("".join([part.text for part in parts]), all(part.is_known for part in parts))


def unescaped(text: str, also: str = "") -> Value:
    """As `printf` reads backslashes. The characters in `also` stand for themselves."""
    escapes = _ESCAPES | {each: each for each in also}
    is_known = all(each in escapes for each in _ESCAPE.findall(text))
    return Value(_ESCAPE.sub(lambda found: escapes.get(found[1], found[0]), text), is_known)


def _expanded(part: _Expansion, variables: Mapping[str, Value]) -> Value:
    value = variables.get(part.variable or "")
    if value is not None and len(value.text) < _LONGEST_VALUE:
        return value
    match part.commands:
        case [Command(words=[["cat"]], redirects=[Redirect(document=Value() as document)])]:
            return Value(document.text.rstrip("\n"), document.is_known)
        case [Command(words=[["pwd"]])] if "PWD" in variables:
            return variables["PWD"]
    return Value(part.written, False)


class _Lexer:
    def __init__(self, script: str) -> None:
        self.script, self.at = script, 0
        # Here-documents that begin on the next line, and whether the delimiter is quoted.
        self.awaited: list[tuple[Redirect, bool]] = []

    def commands(self, depth: int) -> list[Command]:
        """To the script's end, or within a substitution to its closing parenthesis."""
        found, command, open_groups = [], Command(), 0
        while self._skip_gap():
            if plain := _PLAIN_WORDS(self.script, self.at):
                command.words += [[each] for each in plain[0].split()]
                self.at = plain.end()
                continue
            operator = _OPERATOR(self.script, self.at)
            if operator is None:
                command.words.append(self._word(depth))
                continue
            self.at, sign = operator.end(), operator[0]
            if operator[2]:
                command.redirects.append(self._redirect(operator[2], operator[1], depth))
                continue
            if command.words or command.redirects:
                found.append(command)
                command = Command()
            if sign == "\n":
                self._read_documents()
            elif sign in "()":
                open_groups += 1 if sign == "(" else -1
                if depth and open_groups < 0:
                    break
                found.append(Command(command.joint, [[sign]]))
                command = Command()
            elif sign in ("&&", "||", "|", "|&"):
                command.joint = sign.replace("|&", "|")
        return [*found, command] if command.words or command.redirects else found

    def _skip_gap(self) -> bool:
        if gap := _GAP(self.script, self.at):
            self.at = gap.end()
        return self.at < len(self.script)

    def _redirect(self, operator: str, descriptor: str, depth: int) -> Redirect:
        self._skip_gap()
        start = self.at
        redirect = Redirect(operator, descriptor, self._word(depth))
        if operator in ("<<", "<<-"):
            is_quoted = any(quote in self.script[start : self.at] for quote in "'\"\\")
            self.awaited.append((redirect, is_quoted))
        return redirect

    def _read_documents(self) -> None:
        for redirect, is_quoted in self.awaited:
            indent = "\t" if redirect.operator == "<<-" else ""
            end, after = _line_of(self.script, self.at, value_of(redirect.target, {}).text, indent)
            text, self.at = self.script[self.at : end], after
            if text and not text.endswith("\n"):
                text += "\n"
            if indent:
                text = re.sub(r"(?m)^\t+", "", text)
            redirect.document = Value(text) if is_quoted else _as_expanded(text)
        self.awaited.clear()

    def _word(self, depth: int) -> Word:
        script, word, in_quotes = self.script, Word(), False
        while self.at < len(script):
            first = script[self.at]
            if plain := (_IN_QUOTES if in_quotes else _BARE)(script, self.at):
                word.append(plain[0])
                self.at = plain.end()
            elif first == '"':
                in_quotes, self.at = not in_quotes, self.at + 1
            elif first == "'":
                end = script.find("'", self.at + 1) % (len(script) + 1)
                word.append(script[self.at + 1 : end])
                self.at = end + 1
            elif first == "\\":
                escaped = script[self.at + 1 : self.at + 2]
                is_kept = in_quotes and escaped not in '"\\$`\n'
                word.append(f"\\{escaped}" if is_kept else escaped.replace("\n", ""))
                self.at += 2
            elif first in "$`*?{" or script.startswith(("<(", ">("), self.at):
                word.append(self._expansion(depth, in_quotes))
            else:
                break
        return word

    def _expansion(self, depth: int, in_quotes: bool) -> str | _Expansion:
        script, start = self.script, self.at
        if found := _VARIABLE.match(script, start):
            self.at = found.end()
            return _Expansion(found[0], found[1] or found[2])
        if script.startswith(("$(", "<(", ">("), start):
            self.at = start + 2 if depth < _MOST_NESTED else len(script)
            outer, self.awaited = self.awaited, []
            commands = self.commands(depth + 1)
            self.awaited = outer
            return _Expansion(script[start : self.at], commands=commands)
        if found := _BACKTICKS(script, start):
            self.at = found.end()
            return _Expansion(f"$({found[1]})")
        if not in_quotes and (found := _C_STRING(script, start)):
            self.at, value = found.end(), unescaped(found[1], "'\"")
            return value.text if value.is_known else _Expansion(value.text)
        self.at += 1
        is_pattern = script[start] in "*?" or _BRACES(script, start)
        return _Expansion(script[start]) if is_pattern else script[start]


def _line_of(script: str, start: int, delimiter: str, indent: str) -> tuple[int, int]:
    """Where the line that ends a here-document begins and ends. The script's end does as well."""
    while start < len(script) and (found := script.find(delimiter, start)) >= 0:
        begin = script.rfind("\n", start, found) + 1 or start
        start = script.find("\n", found) + 1 or len(script)
        if script[begin:start].lstrip(indent).rstrip("\r\n") == delimiter:
            return begin, start
    return len(script), len(script)


def _as_expanded(document: str) -> Value:
    """Under an unquoted delimiter, the shell expands variables and commands."""
    is_known = not any(found[2] for found in _IN_DOCUMENT.finditer(document))
    return Value(
        _IN_DOCUMENT.sub(lambda found: found[2] or found[1].strip("\n"), document), is_known
    )
