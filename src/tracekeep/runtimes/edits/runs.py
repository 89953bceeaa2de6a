"""Walks a script without running it: each program's arguments, folder and input, and whether the
script's exit status shows that it ran."""

import re
from itertools import pairwise

from msgspec import Struct

from tracekeep.model.places import last_name
from tracekeep.model.text import wordset
from tracekeep.runtimes.edits.commands import Command, Value, commands_in, unescaped, value_of
from tracekeep.runtimes.edits.paths import resolved

_OPENERS = wordset("if for while until case select")
_CLOSERS = wordset("fi done esac")
_KEYWORDS = _OPENERS | _CLOSERS | wordset("then else elif do ! { } ( ) function")
_WRAPPERS = wordset("sudo env command builtin time nohup export local readonly")
_SHELLS = wordset("sh bash zsh dash ksh")
# These hardly ever fail, and say so when they do.
_DEPENDABLE = wordset("cd pushd popd mkdir touch echo printf cat tee chmod true set :") | {""}
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=").match
_is_script_option = re.compile(r"-[a-z]*c[a-z]*").fullmatch
_is_errexit = re.compile(r"-[a-z]*e[a-z]*|errexit").fullmatch
_MOST_SHELLS_NESTED = 3
_LONGEST_PATH = 4096


class Run(Struct, gc=False):
    program: str
    arguments: list[Value]
    folder: str | None
    # What it reads and prints, if the script tells.
    input: Value | None
    output: Value | None
    # The files that its output goes to, and whether it is appended.
    targets: list[tuple[Value, bool]]
    joint: str
    # Runs with one number are joined by `&&` or `|`.
    chain: int
    # Whether it is in a branch, a loop or a function, or after `||`.
    is_conditional: bool
    # Whether nothing that is likely to fail must pass for it to run.
    is_sure: bool
    # Whether the script fails if it does, and whether nothing runs after it.
    is_vital: bool
    is_last: bool = False
    # Whether its errors would not be in the output.
    is_muted: bool = False


def runs_in(script: str) -> list[Run]:
    walk = _Walk()
    walk.script(script, 0)
    runs = walk.runs
    for run, following in pairwise(runs):
        run.is_vital &= following.joint == ""
    for position in reversed(range(len(runs))):
        run = runs[position]
        if run.chain != runs[-1].chain or run.is_conditional:
            break
        run.is_last = run is runs[-1]
        run.is_vital = run.is_last or runs[position + 1].joint != "|"
    return runs


class _Walk:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        # From where the script began, unless it is rooted.
        self.folder: str | None = None
        self.previous_folder: str | None = None
        self.variables = {"HOME": Value("~", False), "PWD": Value(".", False)}
        # The texts that the script has written, by file name, for a later `git apply FILE`.
        self.written: dict[str, Value] = {}
        # The folders to go back to: at the end of a subshell, and at `popd`.
        self.subshells: list[str | None] = []
        self.pushed: list[str | None] = []
        # For each open group: whether it is conditional, and sure to be reached.
        self.groups: list[tuple[bool, bool]] = [(False, True)]
        # How many runs there were when the last subshell began. `name()` is an empty one.
        self.runs_before_subshell = 0
        self.defines_function = False
        self.chain = 0
        self.exits_on_error = self.after_or = self.may_have_ended = False
        self.is_sure = True

    def script(self, script: str, depth: int) -> None:
        for command in commands_in(script):
            self._join(command.joint)
            words = [value_of(word, self.variables) for word in command.words]
            words = self._after_prefixes(self._after_keywords(words))
            if words or command.redirects:
                self._run(command, words, depth)

    def _join(self, joint: str) -> None:
        if not joint:
            self.chain, self.after_or = self.chain + 1, False
            self.is_sure = self.groups[-1][1] and not self.may_have_ended
        self.after_or |= joint == "||"

    def _after_keywords(self, words: list[Value]) -> list[Value]:
        while words and (keyword := words[0].text) in _KEYWORDS:
            if keyword in ("for", "select") and len(words) > 1:
                self.variables.pop(words[1].text, None)
            if keyword in _OPENERS or keyword in "({":
                is_branch = keyword in _OPENERS or self.defines_function
                self.defines_function = False
                self.groups.append((is_branch or self._is_conditional, self.is_sure))
            elif (keyword in _CLOSERS or keyword in ")}") and len(self.groups) > 1:
                self.groups.pop()
            if keyword == "(":
                self.subshells.append(self.folder)
                self.runs_before_subshell = len(self.runs)
            elif keyword == ")" and self.subshells:
                self.folder = self.subshells.pop()
                self.defines_function = self.runs_before_subshell == len(self.runs)
            elif keyword == "function":
                self.defines_function, words = True, words[1:]
            words = [] if keyword in ("for", "select", "case") else words[1:]
        return words

    @property
    def _is_conditional(self) -> bool:
        return self.after_or or self.groups[-1][0]

    def _after_prefixes(self, words: list[Value]) -> list[Value]:
        for position, word in enumerate(words):
            if word.text not in _WRAPPERS and not _ASSIGNMENT(word.text):
                return words[position:]
        for word in words:
            if assigned := _ASSIGNMENT(word.text):
                self.variables.pop(assigned[1], None)
                if word.is_known and not assigned[2] and not self._is_conditional:
                    self.variables[assigned[1]] = Value(word.text[assigned.end() :])
        return []

    def _run(self, command: Command, words: list[Value], depth: int) -> None:
        program = words[0].text.rpartition("/")[2].removesuffix(".exe") if words else ""
        arguments = words[1:]
        piped = self.runs[-1].output if command.joint == "|" and self.runs else None
        run = Run(
            program,
            arguments,
            self.folder,
            piped,
            None,
            [],
            command.joint,
            self.chain,
            self._is_conditional,
            self.is_sure and not self._is_conditional,
            self.exits_on_error and not self._is_conditional,
        )
        self._redirect(command, run)
        if program in _SHELLS and depth < _MOST_SHELLS_NESTED and (inner := _script_of(run)):
            self.groups.append((run.is_conditional, run.is_sure))
            self.script(inner, depth + 1)
            self.folder = run.folder
            del self.groups[max(len(self.groups) - 1, 1) :]
            return
        run.output = self._printed(run)
        for target, appends in run.targets:
            self.written.pop(last_name(target.text), None)
            if run.output is not None and not appends:
                self.written[last_name(target.text)] = run.output
        if program in ("git", "patch", "apply_patch") and run.input is None:
            texts = (self.written.get(last_name(each.text)) for each in reversed(arguments))
            run.input = next(filter(None, texts), None)
        self._take_effect(run)
        self.runs.append(run)

    def _redirect(self, command: Command, run: Run) -> None:
        for redirect in command.redirects:
            operator, target = redirect.operator, value_of(redirect.target, self.variables)
            if operator == "<<<":
                run.input = Value(f"{target.text}\n", target.is_known)
            elif operator.startswith("<"):
                run.input = redirect.document or self.written.get(last_name(target.text))
            elif operator != ">&":
                run.is_muted |= redirect.descriptor == "2" or operator.startswith("&")
                if redirect.descriptor in ("", "1"):
                    run.targets = [(target, operator.endswith(">>"))]
            elif redirect.descriptor == "2":
                run.is_muted |= bool(run.targets)
        if run.program == "tee":
            texts = [each.text for each in run.arguments]
            appends = "-a" in texts or "--append" in texts
            run.targets += [(each, appends) for each in run.arguments if each.text[:1] != "-"]

    def _printed(self, run: Run) -> Value | None:
        texts = [each.text for each in run.arguments]
        is_known = all(each.is_known for each in run.arguments)
        if run.program == "tee" or (run.program == "cat" and texts in ([], ["-"])):
            return run.input
        if run.program == "cat" and len(texts) == 1 and not run.targets:
            return self.written.get(last_name(texts[0]))
        printed = _echoed(texts) if run.program == "echo" else None
        printed = _formatted(texts) if run.program == "printf" and texts else printed
        return printed and Value(printed.text, printed.is_known and is_known)

    def _take_effect(self, run: Run) -> None:
        program, texts = run.program, [each.text for each in run.arguments]
        if program in ("cd", "pushd"):
            if program == "pushd":
                self.pushed.append(self.folder)
            place = next((each for each in texts if each == "-" or each[:1] != "-"), "~")
            goal = self.previous_folder if place == "-" else resolved(place, self.folder)
            if goal and len(goal) > _LONGEST_PATH:
                goal = "$PWD"
            self.previous_folder, self.folder = self.folder, goal
        elif program == "popd" and self.pushed:
            self.folder = self.pushed.pop()
        elif program == "set":
            self.exits_on_error |= any(map(_is_errexit, texts))
            self.exits_on_error &= "+e" not in texts
        elif program in ("exit", "return"):
            # `cd x || exit` is no more likely to end the script than `cd x` is to fail.
            self.may_have_ended |= not (run.joint == "||" and self.is_sure)
        if program not in _DEPENDABLE:
            self.is_sure = False
            self.may_have_ended |= self.exits_on_error


def _script_of(run: Run) -> str | None:
    if len(run.arguments) > 1 and _is_script_option(run.arguments[0].text):
        script = run.arguments[1]
    else:
        script = run.input if run.input and not run.arguments else Value("")
    return script.text if script.is_known else None


def _echoed(texts: list[str]) -> Value:
    options = ""
    while texts and re.fullmatch("-[neE]+", texts[0]):
        options, texts = options + texts[0], texts[1:]
    text = " ".join(texts)
    # Shells differ in whether a plain `echo` reads backslashes.
    printed = unescaped(text) if "e" in options else Value(text, "\\" not in text)
    return Value(printed.text + ("" if "n" in options else "\n"), printed.is_known)


def _formatted(texts: list[str]) -> Value | None:
    template, *values = texts[1:] if texts[0] == "--" and texts[1:] else texts
    form = unescaped(template)
    places = form.text.replace("%%", "").count("%")
    if places != form.text.replace("%%", "").count("%s") or len(template) * len(values) > 1 << 20:
        return None
    if not places:
        return Value(form.text.replace("%%", "%"), form.is_known)
    values += [""] * (-len(values) % places if values else places)
    rounds = [tuple(values[at : at + places]) for at in range(0, len(values), places)]
    return Value("".join([form.text % each for each in rounds]), form.is_known)
