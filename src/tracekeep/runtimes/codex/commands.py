"""Slash commands that set the agent to work, and are written as events and not as messages."""

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Payload
from tracekeep.runtimes.timeline import Timeline


class Commands(Struct):
    # (text, record id, time) of a command whose Loop has not begun.
    waits: tuple[str, int, int | None] | None = None
    # Whether a review runs, whose reviewer's prompts are shown as if a person had sent them.
    reviewing: bool = False
    objective: str | None = None
    goal_status: str | None = None

    def review(self, timeline: Timeline, subject: str | None) -> None:
        self.waits = f"/review {subject or ''}".strip(), timeline.record_id, timeline.at
        self.reviewing = True

    def goal(self, timeline: Timeline, event: Payload) -> None:
        objective, status = string_at(event.goal, "objective"), string_at(event.goal, "status")
        if not objective or (objective, status) == (self.objective, self.goal_status):
            return  # Only its counts of tokens and time have changed.
        timeline.add(roles.STATE, f"Goal ({status}): {objective}", "codex.goal")
        # A goal that the agent sets belongs to a turn.
        by_person = not (event.goal_turn_id or event.turn_id or timeline.running)
        if by_person and objective != self.objective and status == "active":
            self.waits = f"/goal {objective}", timeline.record_id, timeline.at
        self.objective, self.goal_status = objective, status
