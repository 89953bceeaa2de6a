"""The structure of a shell command: its statements, programs and redirects."""

import re
import shlex
from functools import cache

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from tracekeep.model.text import estimated_tokens, wordset

MAX_STATEMENTS = 512
MAX_FRAGMENTS = 16
MAX_DEPTH = 4
MAX_SCRIPT_BYTES = 1 << 20

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
# Programs that run another, each with its options that take a separate value.
WRAPPERS = {
    "nice": {"-n", "--adjustment"},
    "timeout": {"-s", "--signal", "-k", "--kill-after"},
    "env": {"-u", "--unset", "-C", "--chdir"},
    "nohup": set(),
    "command": set(),
}
_BLOCKS = wordset("""
    variable_assignment variable_assignments declaration_command unset_command test_command
    if_statement for_statement c_style_for_statement while_statement case_statement
    function_definition
""")
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_CONNECTORS = frozenset({"&&", "||", ";", "&"})
_PIPES = frozenset({"|", "|&"})
_SEQUENCES = wordset("""
    list pipeline redirected_statement negated_command do_group else_clause elif_clause
""")
_BODY_STARTS = frozenset({"then", "do", "else", "elif"})
_PLAIN_WORD = re.compile(r"[\w.+:@%=,/-]+").fullmatch
_EXPANDS = re.compile(r"[$`*?]").search
_SINGLE_QUOTED = re.compile(r"\\.|'[^']*'|(\"(?:\\.|[^\"\\])*\")", re.S)
_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*").fullmatch
_ASSIGNMENT = re.compile(r"\w+=").match


class Range(Struct, gc=False):
    start: int
    end: int


class Invocation(Struct, gc=False):
    program: str
    argv: list[str]


class Redirect(Struct, gc=False, omit_defaults=True):
    operator: str
    target: str
    range: Range
    source_fd: int | None = None


class Stage(Struct, gc=False):
    id: int
    position: int


class Statement(Struct, gc=False, omit_defaults=True):
    range: Range
    invocations: list[Invocation]
    redirects: list[Redirect]
    parent_position: int | None = None
    connector: str | None = None
    pipeline: Stage | None = None


class Text(Struct, gc=False):
    value: str
    full_bytes: int
    estimated_tokens: int


class Fragment(Struct, gc=False):
    text: Text
    completeness: str
    statements: list[Statement]


def script_of(argv: list[str]) -> str | None:
    """The script of a command line such as `bash -lc SCRIPT`."""
    if len(argv) > 2 and argv[0].rpartition("/")[2] in SHELLS and _SCRIPT_OPTION(argv[1]):
        return argv[2]
    return None


def unparsed(script: str) -> list[Fragment]:
    """The fragment of a script in a language that is not parsed, such as PowerShell."""
    return [Fragment(Text(script, len(script.encode()), estimated_tokens(script)), "partial", [])]


def parse(script: str) -> list[Fragment]:
    """The script's fragment, then one for each static `sh -c` script inside it."""
    fragments: list[Fragment] = []
    scripts = [(script, 1)]
    for text, depth in scripts:
        source = text.encode()
        if len(source) > MAX_SCRIPT_BYTES:
            fragments += unparsed(text)
            continue
        root = _parser().parse(source).root_node
        walk = _Walk(source)
        try:
            walk.sequence(root.children, None)
            whole = not root.has_error
        except (_TooManyError, RecursionError):
            whole = False
        for inner in walk.scripts:
            if depth < MAX_DEPTH and len(scripts) < MAX_FRAGMENTS:
                scripts.append((inner, depth + 1))
            else:
                whole = False
        size = Text(text, len(source), estimated_tokens(text))
        fragments.append(Fragment(size, "complete" if whole else "partial", walk.statements))
    return fragments


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _literal(word: str) -> str | None:
    """The word without its quotes, or None if only a running shell could tell."""
    if _EXPANDS(_SINGLE_QUOTED.sub(lambda found: re.sub(r"\\.|[*?]", "", found[1] or ""), word)):
        return None
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return None


def _program(word: str) -> str:
    name = word if _PLAIN_WORD(word) else _literal(word)
    return word if name is None else name.rpartition("/")[2] or name


def _wrapped(wrapper: str, argv: list[str]) -> list[str]:
    """The words of the command that a wrapper runs."""
    position = 0
    while position < len(argv):
        word = argv[position]
        if wrapper == "command" and word in ("-v", "-V"):
            return []
        if not word.startswith("-") and not (wrapper == "env" and _ASSIGNMENT(word)):
            break
        position += 2 if word in WRAPPERS[wrapper] else 1
    return argv[position + (wrapper == "timeout") :]


class _TooManyError(Exception):
    pass


class _Walk:
    """Flattens one syntax tree into statements, in source order."""

    __slots__ = ("pipelines", "scripts", "source", "statements")

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.statements: list[Statement] = []
        self.scripts: list[str] = []
        self.pipelines = 0

    def sequence(self, nodes: list[Node], parent: int | None) -> None:
        """Read nodes as a sequence of commands and operators.

        The grammar's own grouping of lists and pipelines is wrong wherever a redirect is among
        them, so that is worked out from the operators.
        """
        waiting = nodes[::-1]
        connector: str | None = None
        stage: Stage | None = None
        # The statements of the last command or group, which a pipe or redirect applies to.
        last: list[Statement] = []
        while waiting:
            node = waiting.pop()
            kind = node.type
            if kind in _SEQUENCES:
                waiting += node.children[::-1]
            elif kind in _CONNECTORS:
                connector, stage = kind, None
            elif kind in _REDIRECTS:
                last = last or [self._add(node, parent)]
                waiting += self._redirect(node, last[-1])[::-1]
            elif kind in _PIPES and last:
                stage = self._next_stage(last)
                connector = last[0].connector
            elif kind in _BODY_STARTS:
                connector = None
            elif node.child_count and (found := self._element(node, kind, parent)):
                last = found
                last[0].connector, connector = connector, "newline"
                if stage is not None:
                    for statement in last:
                        statement.pipeline = stage
                    stage = None

    def _next_stage(self, before: list[Statement]) -> Stage:
        stage = before[-1].pipeline
        if stage is None or before[0].pipeline is not stage:
            stage = Stage(self.pipelines, 0)
            self.pipelines += 1
            for statement in before:
                statement.pipeline = stage
        return Stage(stage.id, stage.position + 1)

    def _element(self, node: Node, kind: str, parent: int | None) -> list[Statement]:
        position = len(self.statements)
        if kind == "command":
            statement = self._add(node, parent)
            self._command(node, statement)
        elif kind in _BLOCKS:
            statement = self._add(node, parent)
            if kind in ("variable_assignments", "declaration_command"):
                self._substitutions(node, position)
            else:
                self.sequence(node.children, position)
        else:  # A group, or a word that may hold a substitution.
            self.sequence(node.children, parent)
            return [each for each in self.statements[position:] if each.parent_position == parent]
        return [statement]

    def _add(self, node: Node, parent: int | None) -> Statement:
        if len(self.statements) == MAX_STATEMENTS:
            raise _TooManyError
        statement = Statement(Range(*node.byte_range), [], [], parent)
        self.statements.append(statement)
        return statement

    def _command(self, node: Node, statement: Statement) -> None:
        source, position = self.source, len(self.statements) - 1
        words = []
        for child in node.children:
            kind = child.type
            if kind in _REDIRECTS:
                self._redirect(child, statement)
                continue
            word = source[child.start_byte : child.end_byte].decode()
            if kind != "variable_assignment":
                words.append(word)
            if kind != "word" and kind != "raw_string" and ("(" in word or "`" in word):
                self._substitutions(child, position)
        while words and words[0]:
            program, argv = _program(words[0]), words[1:]
            statement.invocations.append(Invocation(program, argv))
            if program in SHELLS and (quoted := script_of([program, *argv])):
                self.scripts += filter(None, [_literal(quoted)])
            words = _wrapped(program, argv) if program in WRAPPERS else []

    def _substitutions(self, node: Node, parent: int) -> None:
        if node.type in ("command_substitution", "process_substitution", "subshell"):
            self.sequence(node.children, parent)
        else:
            for child in node.named_children:
                self._substitutions(child, parent)

    def _redirect(self, node: Node, statement: Statement) -> list[Node]:
        """Add the redirect. Return the rest of the line, which a here-document's node holds."""
        children = node.children
        descriptor = None
        if children[0].type == "file_descriptor":
            digits = self._text(children.pop(0))
            descriptor = int(digits) if digits.isdecimal() and len(digits) < 10 else None
        target = children[1] if len(children) > 1 else None
        extent = Range(node.start_byte, (target or node).end_byte)
        operator = self._text(children[0])
        statement.redirects.append(
            Redirect(operator, self._text(target) if target else "", extent, descriptor)
        )
        if extent.end > statement.range.end:
            statement.range.end = extent.end
        rest = []
        for child in children[2:]:
            if child.type in _REDIRECTS:
                self._redirect(child, statement)
            elif node.type == "heredoc_redirect":
                if not child.type.startswith("heredoc"):
                    rest.append(child)
            elif statement.invocations:
                statement.invocations[-1].argv.append(self._text(child))
        return rest

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()
