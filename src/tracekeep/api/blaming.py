"""From lines and commits to the Sessions that wrote them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tracekeep.api.asking import Asking
from tracekeep.errors import InvalidInputError
from tracekeep.folder import StrPath

if TYPE_CHECKING:
    from tracekeep.proving.sessions.prover import ProofSummary
    from tracekeep.query.blame.results import Blame


class Blaming(Asking):
    def blame(self, file: StrPath, first: int | None = None, last: int | None = None) -> Blame:
        """The Session, request and edit behind each run of lines of a file in a git working tree.

        `first` and `last` count from 1, and are included. Lines without evidence are unknown.
        """
        from tracekeep.query.blame.files import blame_file

        if (first is not None and first < 1) or (last is not None and last < (first or 1)):
            raise InvalidInputError("lines count from 1, and the last cannot be before the first")
        with self._asking() as db:
            return blame_file(db, Path(file).expanduser(), first, last)

    def blame_commit(self, revision: str, repository: StrPath = ".") -> Blame:
        """The Sessions that made a commit, or a range such as "main..HEAD", the best first."""
        from tracekeep.query.blame.commits import blame_commits

        with self._asking() as db:
            return blame_commits(db, Path(repository).expanduser().absolute(), revision)

    def prove_blame(
        self, blame: Blame, to: StrPath | BinaryIO, *, reveal_secrets: bool = False
    ) -> list[ProofSummary]:
        """Write the Records behind an answer, as one file with a proof for each Session."""
        from tracekeep.proving.sessions.several import prove_items

        self._allow_exact_text(reveal_secrets)
        item_ids = [item_id for each in blame.sessions for item_id in each.item_ids]
        if not item_ids:
            raise InvalidInputError("no Session was found, so there is nothing to prove")
        with self._sharing(masked=not reveal_secrets) as index:
            return prove_items(self.folder, index, item_ids, to)
