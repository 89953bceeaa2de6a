"""The edits that a shell script makes."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from tracekeep.model.edits import CHANGE, CREATE, DELETE, FOLDER_REMOVAL, MOVE, Edit
from tracekeep.model.places import last_name
from tracekeep.model.text import wordset
from tracekeep.runtimes.edits import plans
from tracekeep.runtimes.edits.commands import Value
from tracekeep.runtimes.edits.git import add_commits, git_run
from tracekeep.runtimes.edits.patches import BEGIN_PATCH, codex_patch, unified_diff
from tracekeep.runtimes.edits.paths import place, resolved
from tracekeep.runtimes.edits.plans import Attempt, Plan
from tracekeep.runtimes.edits.runs import Run, runs_in

# Most scripts have none of this, and are not read.
may_matter = re.compile(
    r"git(?:\.exe)?\s[^\n|;&]{0,300}?(?<=\s)"
    r"(?:commit|ci|cherry-pick|revert|merge|pull|rebase|apply|am)(?![\w-])"
    r"|<<|patch\b|rm\s|mv\s|cp\s|tee\s|perl -|sed [^\n|;&]{0,300}?(?<= )-(?:[A-Za-z]*i|-in)"
    r"|>(?<![2=-]>)(?![&=]| ?/dev/)"
).search
_is_open_ended = re.compile(r"[$*?{]").search
_is_in_place = re.compile(r"-[A-Za-z0-9]*?i|--in-place").match
_is_recursive = re.compile(r"-[A-Za-z]*[rRa]|--recursive").match
_STRIP = re.compile(r"(?:^| )(?:-[A-Za-z]*p ?|--strip[= ])(\d{1,3})\b").search
_ONLY_LOOKS = {"--check", "--dry-run", "--cached", "--stat", "--numstat", "--summary"}
_PATCH_OPTIONS_WITH_VALUES = {"-p", "-i", "-d", "-F", "-o", "-r", "-z", "-B", "-V", "-D"}
# These change no file's content, except through a redirect or as `tee`.
_HARMLESS = {
    "",
    *wordset("""
        cd pushd popd pwd mkdir touch chmod set true : exit sleep test [ echo printf cat tee head
        tail wc ls grep rg diff nl stat date
    """),
    *(f"git {name}" for name in wordset("add status diff log show rev-parse")),
}


def script_plan(script: str) -> Plan:
    plan = Plan()
    if not may_matter(script):
        return plan
    runs = runs_in(script)
    # What later commands may change unseen: any file, or those of these names.
    is_followed, overwritten = False, set[str]()
    for run in reversed(runs):
        inner = git_run(run) or run
        made = [_attempt(inner, *each) for each in _made_by_program(inner)]
        attempts = [*(_attempt(run, *each) for each in _written(run)), *made]
        for attempt in reversed(attempts):
            edit = attempt.edit
            edit.is_followed = is_followed or last_name(edit.new_path or edit.path) in overwritten
            plan.attempts.append(attempt)
        is_told = bool(made) and all(each.is_known for each in inner.arguments)
        is_followed |= not (is_told or inner.program in _HARMLESS)
        for target, _ in run.targets:
            is_followed |= bool(_is_open_ended(last_name(target.text)))
            if run.output is None:
                overwritten.add(last_name(target.text))
    plan.attempts.reverse()
    add_commits(plan, runs)
    return plan


def _attempt(run: Run, rule: str, edit: Edit) -> Attempt:
    """An error in the output can still overturn either verdict: see `results.py`."""
    is_watched = run.is_sure and not run.is_muted
    if_passed = True if run.is_vital or is_watched else None
    if_failed = True if is_watched and rule in (plans.HEREDOC, plans.ECHO) else None
    if_failed = False if run.is_last else if_failed
    return Attempt(place(edit, run.folder), rule, if_passed, if_failed, is_watched)


def _is_a_file(word: Value) -> bool:
    """Whether it names one file, though only the shell may know the folder."""
    name = word.text.rpartition("/")[2]
    if name in ("", ".", "..", "NUL", "nul") or word.text.startswith(("/dev/", "/proc/")):
        return False
    return word.is_known or not (_is_open_ended(name) or ")" in name)


def _written(run: Run) -> Iterator[tuple[str, Edit]]:
    """Text that the script itself holds. What other programs print into files is no edit."""
    if run.output is not None:
        rule = plans.ECHO if run.program in ("echo", "printf") else plans.HEREDOC
        text, is_known = run.output
        for target, appends in run.targets:
            if _is_a_file(target):
                kind = CHANGE if appends else CREATE
                yield rule, Edit(target.text, kind, text=text, appends=appends, exact=is_known)


def _made_by_program(run: Run) -> list[tuple[str, Edit]]:
    program = run.program
    if program in ("apply_patch", "applypatch"):
        patch = run.arguments[0] if run.arguments and run.input is None else run.input
        if patch is None or BEGIN_PATCH not in patch.text:
            return []
        return _labelled(plans.APPLY_PATCH, codex_patch(patch.text), patch.is_known)
    if program in ("patch", "git apply", "git am") and run.input is not None:
        return _labelled(plans.DIFF, _diffed(run, run.input.text), run.input.is_known)
    if program in ("sed", "gsed", "perl"):
        return _labelled(plans.IN_PLACE, [Edit(each) for each in _edited_in_place(run)], False)
    if program.removeprefix("git ") in ("rm", "mv", "cp"):
        return _file_command(run)
    return []


def _labelled(rule: str, edits: list[Edit], exact: bool) -> list[tuple[str, Edit]]:
    for edit in edits:
        edit.exact &= exact
    return [(rule, edit) for edit in edits]


def _diffed(run: Run, diff: str) -> list[Edit]:
    words = [each.text for each in run.arguments]
    if _ONLY_LOOKS.intersection(words) and "--apply" not in words:
        return []
    strip = _STRIP(" ".join(words))
    edits = unified_diff(diff, int(strip[1]) if strip else None)
    operands = []
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("--directory=") or before in ("-d", "--directory"):
            inside = word.removeprefix("--directory=")
            edits = [place(edit, inside) for edit in edits]
        elif word[:1] != "-" and before not in _PATCH_OPTIONS_WITH_VALUES:
            operands.append(word)
    if run.program == "patch" and operands and len(edits) == 1:
        edits[0].path = operands[0]
    return [*map(_reversed, edits)] if "-R" in words or "--reverse" in words else edits


def _reversed(edit: Edit) -> Edit:
    edit.hunks = [replace(hunk.reversed(), start=None) for hunk in edit.hunks]
    edit.kind = {CREATE: DELETE, DELETE: CREATE}.get(edit.kind, edit.kind)
    edit.text, edit.old_text = edit.old_text, edit.text
    if edit.new_path:
        edit.path, edit.new_path = edit.new_path, edit.path
    return edit


def _edited_in_place(run: Run) -> list[str]:
    in_place = has_script = takes_value = False
    operands = []
    for before, word in zip([Value(""), *run.arguments], run.arguments, strict=False):
        if takes_value:
            takes_value = False
        elif word.text.startswith("-"):
            in_place |= bool(_is_in_place(word.text)) and word.text[:2] not in ("-M", "-I")
            takes_value = word.text == "-f" or (word.text[-1] == "e" and word.text[1] != "-")
            has_script |= takes_value or word.text.startswith("--expression=")
        # On macOS, `-i` takes a suffix for the backup.
        elif not (before.text == "-i" and re.fullmatch(r"(\.\w+)?", word.text)):
            operands.append(word)
    files = operands if has_script else operands[1:]
    return [each.text for each in files if in_place and _is_a_file(each)]


def _file_command(run: Run) -> list[tuple[str, Edit]]:
    options = [each.text for each in run.arguments if each.text.startswith("-")]
    operands = [each for each in run.arguments if not each.text.startswith("-")]
    if _ONLY_LOOKS.intersection(options) or "-n" in options or "-t" in options:
        return []
    is_recursive = any(map(_is_recursive, options))
    if run.program.endswith("rm"):
        return list(_removals(operands, is_recursive))
    if len(operands) < 2 or is_recursive:
        return []
    *sources, goal = operands
    edits = []
    for source in sources:
        is_folder = len(sources) > 1 or goal.text.rpartition("/")[2] in ("", ".", "..")
        name = source.text.rpartition("/")[2]
        if _is_a_file(source) and (is_folder or _is_a_file(goal)):
            is_folder |= _has_suffix(name) and "." not in goal.text.rpartition("/")[2]
            path = resolved(name, goal.text) if is_folder else goal.text
            edits.append(
                Edit(path, CREATE) if run.program == "cp" else Edit(source.text, MOVE, path)
            )
    return _labelled(plans.FILE_COMMAND, edits, run.program != "cp")


def _removals(operands: list[Value], is_recursive: bool) -> Iterator[tuple[str, Edit]]:
    for text, is_known in operands:
        # What `rm -r` removes is most often a folder, and only a suffix says otherwise.
        is_folder = is_recursive and not _has_suffix(text)
        path = text.rstrip("/") if is_folder else text
        if _is_a_file(Value(path, is_known)):
            yield FOLDER_REMOVAL if is_folder else plans.FILE_COMMAND, Edit(path, DELETE)


def _has_suffix(path: str) -> bool:
    return bool(re.search(r"[^/.]\.(?!git$|app$|d$)[A-Za-z]\w{0,4}$", path))
