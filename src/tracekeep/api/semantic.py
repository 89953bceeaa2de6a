"""Search by meaning: switching it on and off, and keeping its vectors up to date."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracekeep.api.folder import OpenFolder
from tracekeep.errors import InvalidInputError

if TYPE_CHECKING:
    from tracekeep.query.meaning.status import SemanticStatus
    from tracekeep.sync.report import Progress


class Semantic(OpenFolder):
    def semantic_on(self, model: str | None = None) -> SemanticStatus:
        """Have `search` go by meaning too, as far as `embed` has come. This may download a model.

        `model` is "english", "multilingual", a folder, or a repository of the Hugging Face hub.
        """
        from tracekeep.keep.semantic import switch_on

        with self._faults():
            warning = switch_on(self.folder, model)
        status = self.semantic_status()
        status.problem = warning
        return status

    def semantic_off(self) -> None:
        """Search by words alone, and delete the vectors."""
        from tracekeep.keep.semantic import switch_off

        switch_off(self.folder)

    def semantic_status(self, *, check_model: bool = True) -> SemanticStatus:
        """Whether search by meaning works, and how much it covers."""
        from tracekeep.query.meaning.status import read_semantic_status

        return read_semantic_status(self.folder, check_model=check_model)

    def embed(self, *, progress: Progress | None = None, wait: bool = True) -> SemanticStatus:
        """Embed what is new in the index. It may be stopped at any time, and goes on from there.

        If another process is at it, wait for that one or, without `wait`, raise `BusyError`.
        """
        from tracekeep.meaning.settings import SWITCH_ON, is_on, require_extra

        if not is_on(self.folder):
            raise InvalidInputError(f"search by meaning is off. {SWITCH_ON}")
        require_extra()
        from tracekeep.keep.embedding import update_vectors

        with self._faults():
            update_vectors(self.folder, progress or (lambda *_step: None), wait=wait)
        return self.semantic_status()
