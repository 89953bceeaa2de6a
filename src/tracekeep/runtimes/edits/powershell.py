"""The edits and commits of a PowerShell script, as far as its here-strings and git show them."""

import re

from tracekeep.model.edits import CHANGE, CREATE, Edit
from tracekeep.runtimes.edits.git import add_commits
from tracekeep.runtimes.edits.patches import BEGIN_PATCH, codex_patch
from tracekeep.runtimes.edits.paths import place, resolved
from tracekeep.runtimes.edits.plans import APPLY_PATCH, HEREDOC, Attempt, Plan
from tracekeep.runtimes.edits.runs import runs_in

_HERE_STRING = re.compile(r"""@(['"])[ \t]*\r?\n(.*?)(?:\r?\n\1@|\Z)""", re.S)
_PATH = r"""(?P<path>'[^'\n]+'|"[^"\n]+"|[^\s;|'"$@-][^\s;|]*)"""
_WRITER = re.compile(
    r"(?P<writer>Set-Content|Add-Content|Out-File|>>?)\s+"
    rf"(?:-(?:Encoding\s+\S+|NoNewline|Force|Append|(?:Literal|File)?Path)\s+)*{_PATH}",
    re.I,
).search
_GOES_TO = re.compile(rf"(?:^|;)\s*(?:cd|Set-Location)\s+(?:-\w*Path\s+)?{_PATH}", re.I | re.M)


def powershell_plan(script: str) -> Plan:
    plan, start, folder = Plan(), 0, None
    for found in _HERE_STRING.finditer(script):
        before, after = script[start : found.start()], script[found.end() : found.end() + 1000]
        start = found.end()
        for goal in _GOES_TO.finditer(before):
            folder = resolved(_unquoted(goal["path"]), folder)
        statement = before.rpartition("\n")[2] + " " + after.partition("\n")[0]
        text = found[2]
        if BEGIN_PATCH in text[:200] and "apply_patch" in script:
            for edit in codex_patch(text):
                edit.exact = found[1] == "'" or not re.search("[$`]", text)
                plan.attempts.append(Attempt(place(edit, folder), APPLY_PATCH, True, None))
        elif writer := _WRITER(statement):
            appends = bool(re.search(">>|Add-Content|-Append", statement, re.I))
            # Its line endings and encoding depend on the release of PowerShell.
            edit = Edit(_unquoted(writer["path"]), CHANGE if appends else CREATE, exact=False)
            edit.text, edit.appends = f"{text}\n", appends
            plan.attempts.append(Attempt(place(edit, folder), HEREDOC, True, None))
    if "git" in script:  # Simple commands read the same as in a POSIX shell.
        add_commits(plan, runs_in(_HERE_STRING.sub("$text", script).replace("\\", "/")))
    return plan


def _unquoted(path: str) -> str:
    return path.strip("'\"").replace("\\", "/")
