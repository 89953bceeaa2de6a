"""What a call sets out to do, and what its result would then prove."""

from msgspec import Struct

from tracekeep.model.edits import Edit

# What in a script makes an edit. A tool's edit has its form as its rule.
HEREDOC = "heredoc"
ECHO = "echo"
APPLY_PATCH = "apply_patch"
DIFF = "diff"
IN_PLACE = "in_place"
FILE_COMMAND = "file_command"


class Attempt(Struct, gc=False):
    edit: Edit
    rule: str
    # Whether the edit was made if the call passed, and if it ran and failed. None is unknown.
    if_passed: bool | None = True
    if_failed: bool | None = False
    # Whether it is made whatever its script's other commands do.
    is_sure: bool = False


class Committing(Struct, gc=False):
    """A git command that may make a commit."""

    action: str
    # The first line of its message, if the script tells.
    subject: str | None
    # Whether it prints a line for what it makes, and whether that may be several commits.
    announces: bool
    repeats: bool
    # Whether the call fails if it does.
    is_vital: bool
    # Whether a later command prints the commit at HEAD, and whether it does only if this passed.
    is_shown: bool = False
    is_shown_only_if_made: bool = False


class Plan(Struct, gc=False):
    attempts: list[Attempt] = []
    commits: list[Committing] = []
    # Whether hashes may be printed before its first commit, and whether any other text may be.
    reads_first: bool = False
    prints_other_text: bool = False
