"""Going on with a Session: in its own runtime, or with a new agent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracekeep.api.asking import Asking

if TYPE_CHECKING:
    from tracekeep.keep.resume import Resumption
    from tracekeep.query.brief.model import Brief
    from tracekeep.query.reading.excerpt import LoopChoice
    from tracekeep.query.reading.outline import Outline


class HandingOn(Asking):
    def resume(self, session: str, *, run: bool = False, restore: bool = True) -> Resumption:
        """The runtime's own command to go on with a Session, and with `run` its exit code.

        If the runtime has deleted the Session's files, they are restored first. Without
        `restore`, nothing is written, and `needs_restoring` says so.
        """
        from tracekeep.keep import resume
        from tracekeep.query.reading.naming import find_place

        with self._sharing(masked=False) as db:
            plan = resume.prepare(self.folder, db, find_place(db, session)[0], restore or run)
        if self.masked:
            plan.session = self.session(plan.session.session_id)
        if run:
            self.close()  # The runtime may be at work for hours.
            plan.exit_code = resume.run(plan)
        return plan

    def brief(self, session: str, *, budget: int = 2000) -> Brief:
        """A hand-off for a new agent, always masked. Its `markdown()` fits `budget` tokens."""
        from tracekeep.query.brief.gathering import read_brief
        from tracekeep.query.reading.naming import find_place

        self._warn_if_behind()
        with self._reading() if self.masked else self._sharing(masked=True) as db:
            return read_brief(db, find_place(db, session)[0], budget)

    def outline(
        self, session: str, *, loops: LoopChoice | None = None, budget: int | None = None
    ) -> Outline:
        """The first words of each request, with its Loop and its short id."""
        from tracekeep.query.reading.excerpt import chosen_items
        from tracekeep.query.reading.naming import find_place
        from tracekeep.query.reading.outline import read_outline

        with self._asking() as db:
            found, _ = find_place(db, session)
            return read_outline(db, found, chosen_items(db, found, loops, None, 0), budget)
