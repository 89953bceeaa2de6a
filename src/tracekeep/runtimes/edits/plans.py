"""What a call sets out to do, and what its result would then prove."""

from msgspec import Struct

from tracekeep.model.edits import Edit


class Attempt(Struct, gc=False):
    edit: Edit
    # The form of the tool, or what in a script makes the edit.
    rule: str
    # Whether the edit was made if the call passed, and if it ran and failed. None is unknown.
    if_passed: bool | None = True
    if_failed: bool | None = False


class Plan(Struct, gc=False):
    attempts: list[Attempt] = []
