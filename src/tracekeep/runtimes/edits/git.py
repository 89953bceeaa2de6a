"""The commits that a script may make, and those that its output shows it to have made."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from tracekeep.model.text import wordset
from tracekeep.runtimes.edits.paths import resolved
from tracekeep.runtimes.edits.plans import Committing, Plan
from tracekeep.runtimes.edits.runs import Run

_AMEND, _MERGE = "amend", "merge"
_ACTIONS = {
    "git commit": "commit",
    "git ci": "commit",
    "git cherry-pick": "cherry-pick",
    "git revert": "revert",
    "git rebase": "rebase",
    "git merge": _MERGE,
    "git pull": _MERGE,
}
_MAKES_NONE = wordset("--dry-run --no-commit --abort --quit --ff-only --squash --help")
_READERS = {"git log", "git show", "git rev-parse", "git reflog", "git rev-list"}
# These leave HEAD where it is, and print no commit.
_BYSTANDERS = {
    f"git {name}" for name in wordset("add status push rm mv config init tag diff fetch")
}
_SILENT = _BYSTANDERS | wordset("cd pushd popd mkdir set true rm mv cp touch sleep") | {""}
# The options with which a reader still begins at HEAD.
_keeps_head = re.compile(
    r"-n?\d+|\d+|-[nsp]|HEAD|@|--(?:oneline|short|verify|stat|shortstat|name-\w+|no-patch|decorate"
    r"|no-decorate|no-color|abbrev|format|pretty|max-count|summary|date|graph|show-signature).*",
    re.S,
).fullmatch
_MESSAGE_OPTION = re.compile(r"--message(?:=|$)|-[aqsnve]*m").match
_is_quiet = re.compile(r"--quiet$|-[asnv]*q").match

_HASH = r"[0-9a-f]{7,64}"
# Some runtimes put a label before the output's first line.
_LABEL = re.compile(r": (?:(?<=tdout: )|(?<=Output: ))")
# A newline is found far faster than `^`.
_START = r"\n"
_ANNOUNCED = re.compile(
    rf"{_START}[ \t]*\[([^\s\[\]]+|detached HEAD)(?: \([^()\n]+\))? ({_HASH})\] ?(.*)", re.M
)
_LISTED = re.compile(
    rf"{_START}(?:\* )?(?:commit ({_HASH})(?: \((.*)\))?\n(?:\w.*\n)+\n {{4}}(.*)"
    rf"|({_HASH})(?: \(((?:HEAD|tag: ).*?)\))?(?:[ \t|:]+(.*))?$)",
    re.M,
)
_COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\x1b[=>]")
_CHECKED_OUT = re.compile(r"HEAD -> ([^,]+)").match
_is_summed_up = re.compile(r"\d files? changed|create mode \d").search
_says_none_made = re.compile(
    r"nothing (?:added )?to commit|no changes added to commit|Aborting commit|Already up.to.date"
).search


class Commit(NamedTuple):
    # Empty if git printed none. Then the commit was made only if the call passed.
    hash: str
    branch: str | None
    subject: str | None
    action: str = ""


def git_run(run: Run) -> Run | None:
    """The run with a name such as `git commit`, in the folder that `-C` names."""
    if run.program != "git":
        return None
    folder, words = run.folder, iter(run.arguments)
    for word in words:
        if word.text in ("-C", "-c", "--git-dir", "--work-tree"):
            value = next(words, word).text
            folder = resolved(value, folder) if word.text == "-C" and value else folder
        elif not word.text.startswith("-"):
            return replace(run, program=f"git {word.text}", arguments=[*words], folder=folder)
    return None


def add_commits(plan: Plan, runs: list[Run]) -> None:
    # The command whose commit is at HEAD, and whether all since then ran only if it passed.
    latest: Run | None = None
    is_chained = False
    for run in (git_run(each) or each for each in runs):
        if latest is not None:
            is_next = run.joint == "&&" or (latest.is_vital and not run.joint)
            is_chained &= is_next or (run.joint == "|" and plan.commits[-1].is_shown)
        if committing := _committing(run):
            plan.commits.append(committing)
            latest, is_chained = run, not run.is_conditional
        elif run.program in _READERS:
            plan.reads_first |= not plan.commits
            is_of_head = all(_keeps_head(each.text) for each in run.arguments)
            if latest is not None and not plan.commits[-1].is_shown:
                plan.commits[-1].is_shown = True
                is_chained &= is_of_head and run.folder == latest.folder
                plan.commits[-1].is_shown_only_if_made = is_chained
            elif plan.commits and not is_chained:  # It may print first, if the commit fails.
                plan.commits[-1].is_shown_only_if_made = False
        elif run.program not in _SILENT and run.joint != "|" and not run.targets:
            is_label = run.program == "echo" and not _ANNOUNCED.search(
                f"\n{run.output.text}" if run.output else ""
            )
            plan.prints_other_text |= not is_label
            plan.reads_first |= not plan.commits and run.program in ("cat", "tail", "head")
            is_chained &= is_label


def _committing(run: Run) -> Committing | None:
    action = _ACTIONS.get(run.program)
    words = [each.text for each in run.arguments]
    if action is None or _MAKES_NONE.intersection(words):
        return None
    if action in ("cherry-pick", "revert") and "-n" in words:
        return None
    is_quiet = any(map(_is_quiet, words)) or bool(run.targets)
    return Committing(
        _AMEND if action == "commit" and "--amend" in words else action,
        _subject(run) if action in ("commit", _MERGE) else None,
        not is_quiet and (action != _MERGE or "--continue" in words),
        run.is_conditional or action not in ("commit", _MERGE),
        run.is_vital,
    )


def _subject(run: Run) -> str | None:
    message = None
    for position, word in enumerate(run.arguments):
        if option := _MESSAGE_OPTION(word.text):
            joined = word._replace(text=word.text[option.end() :])
            message = joined if joined.text else next(iter(run.arguments[position + 1 :]), None)
            break
        if word.text.startswith(("-F", "-qF", "--file")):
            message = run.input
    if message is None:
        return None
    subject = " ".join(message.text.strip().partition("\n\n")[0].split())
    return subject if subject and (message.is_known or not re.search("[$`]", subject)) else None


def commits_shown(plan: Plan, output: str) -> list[Commit]:
    """Only those that the script's own commands made. In doubt, none."""
    output = _LABEL.sub("\n", _COLOURS.sub("", output) if "\x1b" in output else output)
    output = "\n" + output.replace("\r", "")
    announced = [
        Commit(
            found[2], None if found[1] == "detached HEAD" else found[1], found[3].strip() or None
        )
        for found in _ANNOUNCED.finditer(output)
    ]
    # With no more lines than commands, a hook may have changed a subject.
    announcers = [each for each in plan.commits if each.announces]
    are_all_own = not plan.prints_other_text and not _says_none_made(output)
    made: list[Commit] = []
    for command in plan.commits:
        own = [each for each in announced if _has_subject(each, command.subject)]
        if not own and (are_all_own or (command.subject is None and _has_counts(output, plan))):
            own = announced if command.repeats or len(announced) <= len(announcers) else []
        own = (own if command.repeats else own[:1]) if command.announces else []
        announced = [each for each in announced if each not in own]
        if not own and command.is_shown:
            own = _listed(plan, command, output)
        if not own and _passed_unseen(command, output):
            own = [Commit("", None, command.subject)]
        made += [each._replace(action=command.action) for each in own]
    return made


def _passed_unseen(command: Committing, output: str) -> bool:
    if command.repeats or command.action == _MERGE or _says_none_made(output):
        return False
    # A pipe such as `| tail -1` hides both git's first line and its exit code.
    return bool(_is_summed_up(output)) if command.announces else command.is_vital


def _has_counts(output: str, plan: Plan) -> bool:
    """Git follows its line with the count of changes."""
    return bool(_is_summed_up(output)) and not plan.reads_first and not _says_none_made(output)


def _has_subject(commit: Commit, subject: str | None) -> bool:
    return bool(subject and commit.subject and subject in " ".join(commit.subject.split()))


def _listed(plan: Plan, command: Committing, output: str) -> list[Commit]:
    """The commit, as a later `git log`, `git show` or `git rev-parse` printed it."""
    if command.action == "rebase" or (len(plan.commits) == 1 and _says_none_made(output)):
        return []
    if command.action == _MERGE and "Merge made by" not in output:
        return []
    listed = []
    for found in _LISTED.finditer(output):
        branch = _CHECKED_OUT(found[2] or found[5] or "")
        subject = (found[3] or found[6] or "").strip() or None
        listed.append(Commit(found[1] or found[4], branch[1] if branch else None, subject))
    named = [
        each._replace(subject=command.subject)
        for each in listed
        if command.subject and " ".join((each.subject or "").split()).endswith(command.subject)
    ]
    is_proved = command.is_shown_only_if_made
    if (
        named
        and not plan.reads_first
        and (is_proved or named[0].hash == listed[0].hash or len(plan.commits) > 1)
    ):
        # If an amendment failed, the old commit has the same subject.
        return named[:1] if is_proved or command.action != _AMEND else []
    if named and is_proved:  # An earlier listing comes first, and lacks the new commit.
        new = named[-1]
        return [new] if new.hash != listed[0].hash and output.count(new.hash) == 1 else []
    is_first = len(plan.commits) == 1 and not plan.reads_first
    if listed and is_first and is_proved and not (command.subject and listed[0].subject):
        return [listed[0]._replace(subject=listed[0].subject or command.subject)]
    return []
