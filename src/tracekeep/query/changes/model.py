"""The answers."""

from msgspec import Struct

from tracekeep.query.sessions import Session

# How well a content is known.
EXACT = "exact"
# Exact, but for whether the lines end in LF or in CRLF.
TEXT_ONLY = "text-only"
REBUILT = "rebuilt"
UNKNOWN = "unknown"


class FileChange(Struct):
    # From the project's folder if it lies there, and then in full.
    path: str
    file: str
    old_path: str | None
    # create, change, delete or move.
    kind: str
    # "exact" if the file is known before and after, "text-only" if all but its line endings are,
    # "rebuilt" if `diff` rests on another assumption, and "unknown" if some or all of the change is
    # only in `fragments`.
    certainty: str
    exact: bool
    notes: list[str]
    # What `git apply` takes, or "".
    diff: str
    # The edits that `diff` lacks. They look like a diff, and cannot be applied.
    fragments: str
    lines_added: int
    lines_removed: int
    # The short ids of the calls.
    refs: list[str]


class Changes(Struct):
    session: Session
    # Where the patch applies.
    folder: str | None
    files: list[FileChange]
    exact: bool

    def patch(self) -> str:
        """For `git apply`, which passes over the comments that say what is not known."""
        comments = []
        for each in self.files:
            comments += [f"{each.path!r}: {note}" for note in each.notes]
            comments += each.fragments.split("\n")[:-1]
        return "".join([*(f"# {line}\n" for line in comments), *(e.diff for e in self.files)])


class FileVersion(Struct):
    file: str
    # The file is as this Item left it or, with `before`, as it found it.
    ref: str
    item_id: int
    before: bool
    session_id: int
    short_id: str
    runtime: str
    occurred_at: int | None
    # write, edit, move, delete, read, original or backup.
    source: str
    certainty: str
    exact: bool
    note: str | None
    deleted: bool
    lines: int | None
    # Only `file_version` gives it, and only if it is known.
    text: str | None = None


class FileHistory(Struct):
    # The oldest first.
    versions: list[FileVersion]
    total: int
    complete: bool
