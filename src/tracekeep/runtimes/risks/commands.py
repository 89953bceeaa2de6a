"""The commands that a script runs, also through wrappers such as `sudo`, `xargs` and `bash -c`."""

import re
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct

from tracekeep.model.text import wordset
from tracekeep.runtimes import shell
from tracekeep.runtimes.risks.place import Place, unquoted

POWERSHELLS = wordset("powershell pwsh")
SHELLS = shell.SHELLS | {"fish", "ash"}
PRINTERS = wordset("echo printf write-output")
_MOVES = wordset("cd pushd chdir set-location sl push-location")
# Programs that run another, each with its options that take a separate value.
_WRAPPERS = {
    **shell.WRAPPERS,
    **dict.fromkeys(("time", "exec", "builtin", "setsid", "stdbuf", "npx", "bunx"), wordset("")),
    "sudo": wordset("-u -g -h -p -C -D -R -T -U --user --group"),
    "doas": wordset("-u -C"),
    "xargs": wordset("-I -n -P -L -d -E -s -a"),
    "ssh": wordset("-i -p -o -l -F -J -L -R -D -E -b -c -S -W"),
}
_RUNNERS = wordset("uv poetry pipenv bundle pnpm mise")
_CONTAINERS = wordset("docker podman docker-compose kubectl")
_CONTAINER_OPTIONS = wordset("-u --user -e --env -w --workdir -n --namespace -c --container")
_ASSIGNMENT = re.compile(r"(?:(?:export|local|readonly) +)?(\w+)=(.*)", re.S).fullmatch
_LOOP = re.compile(r"for (\w+) in ([^\s;][^;\n]*)").match
_POWERSHELL_TOKEN = re.compile(
    r"""@'\r?\n.*?(?:\n'@|\Z)|@"\r?\n.*?(?:\n"@|\Z)|<\#.*?(?:\#>|\Z)
    |\#[^\n]*|`\r?\n|&&|\|\||[|;\n(){}]
    |(?:'[^']*'|"(?:`.|[^"`])*"|\$\{\w+\}|[^\s|;(){},'"])+""",
    re.S | re.X,
)
_BRACKETS = re.compile(rb"[()]").findall
_MOST_TOKENS = 4096
# On another machine or in a container, no folder is the project's.
_ELSEWHERE = Place(None, None)


class Command(Struct):
    # In lower case, without a folder or `.exe`.
    program: str
    # Without their quotes.
    words: list[str]
    place: Place
    # What it is given to read: text, files, and the command before it in a pipeline.
    text: str = ""
    files: list[str] = []
    source: "Command | None" = None
    # The commands whose output stands in its words.
    substituted: "list[Command]" = []

    def upstream(self) -> "Iterator[Command]":
        command = self.source
        while command:
            yield command
            command = command.source

    def input(self) -> str:
        """What the script itself writes to its standard input."""
        source = self.source
        if source and source.program in PRINTERS:
            return " ".join(source.words)
        return source.text if source and source.program == "cat" else self.text

    def operands(self) -> list[str]:
        return [word for word in self.words if not word.startswith("-")]


def commands_in(fragment: shell.Fragment, place: Place, depth: int = 0) -> list[Command]:
    """A fragment that was not parsed is taken for PowerShell."""
    if fragment.statements or fragment.completeness == "complete":
        found = _of_bash(fragment, place)
    else:
        found = _of_powershell(fragment.text.value, place)
    return [each for command in found for each in (command, *_run_by(command, depth))]


def _name(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def _of_bash(fragment: shell.Fragment, place: Place) -> list[Command]:
    source, read_to = fragment.text.value.encode(), 0
    commands: dict[int, Command] = {}
    piped: dict[int, Command] = {}
    outer_places: list[Place] = []
    for position, statement in enumerate(fragment.statements):
        start, end = statement.range.start, statement.range.end
        # Statements do not say which subshell they are in, and a `cd` ends with its subshell.
        for bracket in _BRACKETS(source, read_to, start):
            if bracket == b"(":
                outer_places.append(place)
            elif outer_places:
                place = outer_places.pop()
        read_to = max(read_to, start)
        if not statement.invocations:
            if assigned := _ASSIGNMENT(source[start:end].decode()):
                place = place.with_variable(assigned[1], unquoted(assigned[2]))
            elif loop := _LOOP(source[start:end].decode()):
                values = list(map(unquoted, loop[2].split()))
                place = place.with_variable(loop[1], max(values, key=place.is_outside))
            continue
        first = statement.invocations[0]
        command = Command(_name(first.program), list(map(unquoted, first.argv)), place)
        for redirect in statement.redirects:
            _redirect(command, redirect, source)
        if stage := statement.pipeline:
            command.source, piped[stage.id] = piped.get(stage.id), command
        if statement.parent_position in commands:
            commands[statement.parent_position].substituted.append(command)
        commands[position] = command
        place = _after(command)
    return list(commands.values())


def _redirect(command: Command, redirect: shell.Redirect, source: bytes) -> None:
    target = unquoted(redirect.target)
    if redirect.operator == "<":
        command.files.append(target)
    elif redirect.operator == "<<<":
        command.text = target
    elif redirect.operator in ("<<", "<<-"):
        lines = source[redirect.range.end :].decode().split("\n")[1:]
        command.text = "\n".join(takewhile(lambda line: line.strip() != target, lines))


def _of_powershell(script: str, place: Place) -> list[Command]:
    """Roughly: words, quotes, pipes and brackets. That also serves for `cmd`."""
    commands: list[Command] = []
    outer: list[Command | None] = []
    current = source = None
    for token in _POWERSHELL_TOKEN.findall(script)[:_MOST_TOKENS]:
        if token in ("(", "{"):
            outer.append(current)
            current = None
        elif token in (")", "}"):
            current = (outer.pop() if outer else None) or current
        elif token in ("|", ";", "\n", "&&", "||", "&"):
            if current is not None:
                place = _after(current)
                source, current = current if token == "|" else None, None
        elif not token.startswith(("#", "<#", "`")):
            word = token[1:-1] if token[0] in "'\"" and token[-1] == token[0] else token
            if current is not None and (current.program[:1], word) != ("$", "="):
                current.words.append(word)
                continue
            if current is not None:  # What follows an assignment is a command, or only text.
                current.words, current = [word], None
                continue
            is_text = token[0] in "'\"@"
            current = Command("echo" if is_text else _name(word), [word] * is_text, place)
            current.source, source = source, None
            if is_text and commands and commands[-1].words == ["="]:
                place = place.with_variable(commands[-1].program[1:], word)
            for parent in filter(None, outer[-shell.MAX_DEPTH :]):
                parent.substituted.append(current)
            commands.append(current)
    return commands


def _after(command: Command) -> Place:
    if command.program in _MOVES:
        return command.place.moved("-" if "-" in command.words else [*command.operands(), "~"][0])
    if command.program in ("popd", "pop-location"):
        return command.place.moved("-")
    return command.place


def _run_by(command: Command, depth: int) -> list[Command]:
    if depth > 2 * shell.MAX_DEPTH:
        return []
    program, words, place = command.program, command.words, command.place
    if (script := _script(command)) is not None:
        parse = shell.unparsed if program in (*POWERSHELLS, "cmd") else shell.parse
        if program == "ssh":
            place = Place(None, "~")
        return commands_in(parse(script)[0], place, depth + 1)
    if program in _CONTAINERS and "exec" in words[:4]:
        words = _past_options(words[words.index("exec") + 1 :], _CONTAINER_OPTIONS)[1:]
        words, place = _past_options(words, _CONTAINER_OPTIONS), _ELSEWHERE
    elif program == "find" and (actions := {"-exec", "-execdir"} & {*words}):
        words = words[words.index(min(actions)) + 1 :]
        words = _filled([*takewhile(lambda word: word not in (";", "+"), words)], command)
    elif program in _RUNNERS and words[:1] in (["run"], ["exec"]):
        words = _past_options(words[1:], set())
    elif program in _WRAPPERS and not (program == "command" and words[:1] in (["-v"], ["-V"])):
        words = _past_options(words, _WRAPPERS[program])[program == "timeout" :]
        if program == "xargs" and words:
            words = _filled(words, next(filter(listed_by, command.upstream()), command))
    else:
        return []
    if not words:
        return []
    given = command.text, command.files, command.source, command.substituted
    inner = Command(_name(words[0]), words[1:], place, *given)
    return [inner, *_run_by(inner, depth + 1)]


def _script(command: Command) -> str | None:
    """The code that a shell is told to run."""
    program, words = command.program, command.words
    if program == "eval":
        return " ".join(words)
    if program == "ssh":
        return " ".join(_past_options(words, _WRAPPERS[program])[1:]) or command.input()
    is_windows = program in POWERSHELLS or program == "cmd"
    if not (is_windows or program in SHELLS or program == "su"):
        return None
    option = r"(?i)-c|-command|//?[ck]" if is_windows else "-[a-z]*c[a-z]*"
    for position, word in enumerate(words, 1):
        if re.fullmatch(option, word):
            return " ".join(words[position : None if is_windows else position + 1])
    return None if command.operands() or "-n" in words else command.input()


def _past_options(words: list[str], with_values: "frozenset[str] | set[str]") -> list[str]:
    position = 0
    while position < len(words) and re.match(r"-|\w+=", words[position]):
        position += 2 if words[position] in with_values else 1
    return words[position:]


def listed_by(command: Command) -> list[str]:
    """Paths that stand for those that the command prints."""
    if command.program == "find":
        words = [word for word in command.words if word not in ("-H", "-L", "-P")]
        starts = [*takewhile(lambda word: word[:1] not in "-(!", words)]
        return [f"{start}/*" for start in starts or ["."]]
    if command.program in ("get-childitem", "gci", "dir"):
        return [f"{start}/*" for start in command.operands()[:1] or ["."]]
    if command.program == "xargs":
        return command.text.split()
    return command.operands() if command.program in ("ls", "echo", "get-item") else []


def _filled(words: list[str], lister: Command) -> list[str]:
    """With the paths that another command lists, in place of `{}` or else at the end."""
    paths = listed_by(lister)
    if not any("{}" in word for word in words):
        return words + paths
    return [word.replace("{}", paths[0] if paths else "$listed") for word in words]
