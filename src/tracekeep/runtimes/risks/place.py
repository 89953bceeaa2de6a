"""Where a command runs, and what its words then mean. No path is ever opened."""

import re

from msgspec import Struct

from tracekeep.model.places import home_of, is_shared, of_windows, slashed, spelling

_PIECE = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|([^'"\\]+|.)""", re.S)
_WINDOWS_PATH = re.compile(r"""["']?(?:[a-z]:|\.\.?|~|\$env:\w+|\$home|%\w+%)\\""", re.I).match
_VARIABLE = re.compile(r"\$env:(\w+)|\$(\w+)|\$\{(\w+)(?::?\?[^}]*)?\}|%(\w+)%", re.I)
_TEMPORARY = re.compile(
    r"(?:/tmp|/var/tmp|/var/folders|/dev/shm|/run/user/\d+|.*/appdata/local/temp"
    r"|[a-z]:(?:/windows)?/te?mp)(?:/|$)",
    re.I,
).match
_GIT_BASH_DRIVE = re.compile(r"^(?:/mnt)?/([a-z])(?=/|$)", re.I)
_USUAL_VARIABLES = {
    **dict.fromkeys(("HOME", "USERPROFILE"), "~"),
    **dict.fromkeys(("TMPDIR", "TEMP", "TMP", "RUNNER_TEMP"), "/tmp"),
    "APPDATA": "~/AppData/Roaming",
    "LOCALAPPDATA": "~/AppData/Local",
}
_LONGEST_VALUE = 4096


def unquoted(word: str) -> str:
    """Without its quotes. Variables and substitutions stay as they are written."""
    if not ("'" in word or '"' in word or "\\" in word):
        return word
    if _WINDOWS_PATH(word):
        return word.replace('"', "").replace("'", "")
    return _PIECE.sub(_unquoted_piece, word)


def _unquoted_piece(piece: re.Match[str]) -> str:
    single, double, escaped, plain = piece.groups("")
    if "\\" in double:
        double = re.sub(r'\\([$`"\\])', r"\1", double)
    return single + double + escaped + plain


class Place(Struct, frozen=True):
    # Either is None if it is not known.
    project: str | None
    folder: str | None
    # Those that the script itself has set.
    variables: dict[str, str] = {}

    def moved(self, word: str) -> "Place":
        return Place(self.project, None if word == "-" else self.path(word), self.variables)

    def with_variable(self, name: str, value: str) -> "Place":
        value = self.expanded(value)[:_LONGEST_VALUE]
        return Place(self.project, self.folder, {**self.variables, name: value})

    def expanded(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[found.lastindex or 0]
            usual = self.folder if name.upper() == "PWD" else _USUAL_VARIABLES.get(name.upper())
            return self.variables.get(name) or usual or found[0]

        return _VARIABLE.sub(value, word)

    def path(self, word: str) -> str | None:
        """From the root or from `~`. None if only the running shell could tell where it begins."""
        path = slashed(self.expanded(word))
        if not path or path[0] in "$`%(":
            return None
        if not (path[0] in "/~" or of_windows(path)):
            if self.folder is None:
                return None
            path = f"{slashed(self.folder).rstrip('/')}/{path}"
        project = slashed(self.project or "")
        if path.partition("/")[0] == "~":
            path = (home_of(project) or "/home/~") + path[1:]
        if of_windows(project):
            path = _GIT_BASH_DRIVE.sub(r"\1:", path)
        return spelling(path) or "/"

    def is_outside(self, word: str) -> bool:
        """Whether it is known to be neither among the project's working files nor temporary."""
        path = self.path(word)
        if path is None or _TEMPORARY(path):
            return False
        project = spelling(slashed(self.project or "/"))
        # Git can bring back the project's files, but nothing brings back its history.
        return is_shared(project) or path == f"{project}/.git" or not path.startswith(f"{project}/")
