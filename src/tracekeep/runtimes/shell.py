"""The structure of a shell command: its statements, programs and redirects."""

import re
import shlex
from functools import cache

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from tracekeep.model.tokens import estimated_tokens

MAX_STATEMENTS = 512
MAX_FRAGMENTS = 16
MAX_DEPTH = 4
MAX_SCRIPT_BYTES = 1 << 20

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
# Programs that run another, each with its options that take a separate value.
_WRAPPERS = {
    "nice": {"-n", "--adjustment"},
    "timeout": {"-s", "--signal", "-k", "--kill-after"},
    "env": {"-u", "--unset", "-C", "--chdir"},
    "nohup": set(),
    "command": set(),
}
_BLOCKS = frozenset({
    "variable_assignment", "variable_assignments", "declaration_command", "unset_command",
    "test_command", "if_statement", "for_statement", "c_style_for_statement", "while_statement",
    "case_statement", "function_definition",
})  # fmt: skip
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_CONNECTORS = frozenset({"&&", "||", ";", "&"})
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
            walk.sequence(root.children, None, None, None)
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
        position += 2 if word in _WRAPPERS[wrapper] else 1
    return argv[position + (wrapper == "timeout") :]


class _TooManyError(Exception):
    pass


class _Walk:
    """Flattens one syntax tree into statements, in source order."""

    __slots__ = ("last", "pipelines", "scripts", "source", "statements")

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.statements: list[Statement] = []
        self.scripts: list[str] = []
        self.pipelines = 0
        # The statement that a redirect written next applies to.
        self.last: Statement | None = None

    def sequence(
        self, nodes: list[Node], parent: int | None, connector: str | None, stage: Stage | None
    ) -> None:
        statements = self.statements
        for node in nodes:
            kind = node.type
            if kind in _CONNECTORS:
                connector = kind
            elif node.child_count:
                before = len(statements)
                self.visit(node, kind, parent, connector, stage)
                if len(statements) > before:
                    connector = "newline"
            elif kind in ("then", "do", "else"):
                connector = None

    def visit(
        self, node: Node, kind: str, parent: int | None, connector: str | None, stage: Stage | None
    ) -> None:
        if kind == "command":
            self._command(node, self._add(node, parent, connector, stage))
        elif kind == "pipeline":
            self.pipelines += 1
            self._stages(node, parent, connector, Stage(self.pipelines - 1, 0))
        elif kind == "redirected_statement":
            self._redirected(node, parent, connector, stage)
        elif kind in _BLOCKS:
            position = len(self.statements)
            statement = self._add(node, parent, connector, stage)
            if kind in ("variable_assignments", "declaration_command"):
                self._substitutions(node, position)
            else:
                self.sequence(node.children, position, None, None)
            self.last = statement
        else:
            if kind in ("do_group", "else_clause", "elif_clause", "case_item"):
                connector = None
            self.sequence(node.children, parent, connector, stage)

    def _add(
        self, node: Node, parent: int | None, connector: str | None, stage: Stage | None
    ) -> Statement:
        if len(self.statements) == MAX_STATEMENTS:
            raise _TooManyError
        self.last = Statement(Range(*node.byte_range), [], [], parent, connector, stage)
        self.statements.append(self.last)
        return self.last

    def _stages(self, node: Node, parent: int | None, connector: str | None, first: Stage) -> int:
        position = first.position
        for child in node.named_children:
            kind = child.type
            if kind == "pipeline":
                position = self._stages(child, parent, connector, Stage(first.id, position))
            elif kind != "comment":
                self.visit(child, kind, parent, connector, Stage(first.id, position))
                position += 1
        return position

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
        self.last = statement
        while words and words[0]:
            program, argv = _program(words[0]), words[1:]
            statement.invocations.append(Invocation(program, argv))
            if program in SHELLS and (quoted := script_of([program, *argv])):
                self.scripts += filter(None, [_literal(quoted)])
            words = _wrapped(program, argv) if program in _WRAPPERS else []

    def _substitutions(self, node: Node, parent: int) -> None:
        if node.type in ("command_substitution", "process_substitution", "subshell"):
            self.sequence(node.children, parent, None, None)
        else:
            for child in node.named_children:
                self._substitutions(child, parent)

    def _redirected(
        self, node: Node, parent: int | None, connector: str | None, stage: Stage | None
    ) -> None:
        self.last = None
        for child in node.children:
            kind = child.type
            if kind not in _REDIRECTS:
                self.visit(child, kind, parent, connector, stage)
                continue
            statement = self.last or self._add(node, parent, connector, stage)
            rest = self._redirect(child, statement)
            # The grammar nests the rest of a here-document's first line inside its redirect.
            if rest and rest[0].type == "pipeline":
                if statement.pipeline is None:
                    statement.pipeline = Stage(self.pipelines, 0)
                    self.pipelines += 1
                following = Stage(statement.pipeline.id, statement.pipeline.position + 1)
                self._stages(rest[0], parent, statement.connector, following)
            elif rest:
                self.sequence(rest, parent, None, None)

    def _redirect(self, node: Node, statement: Statement) -> list[Node]:
        """Add the redirect to the statement; return the nodes that only follow it."""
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
