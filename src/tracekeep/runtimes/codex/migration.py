"""Reading a file that `codex migrate-rollouts` rewrote, to the same facts as before.

The migration numbers the lines, wraps events as items and makes up turns around those that had
none. It drops repeated headers, rewound turns and what a subagent did before it last compacted.
"""

import re

from msgspec import Struct

from tracekeep.runtimes.codex.lines import Payload
from tracekeep.runtimes.reader import NO_USAGE
from tracekeep.runtimes.timeline import Timeline

PAGINATED = "paginated"
_MADE_UP_TURN = "rollout-"
_is_made_up_item = re.compile(r"item-\d+").fullmatch


class Migration(Struct):
    # Whether the file shows that it was migrated.
    is_evident: bool = False
    # Whether a file in the older layout was read.
    has_original: bool = False
    # The time up to which this file only repeats that one.
    repeats_until: int | None = None
    # The time of the older file's latest line.
    original_end: int = 0
    # A subagent's file that was cut down has this time on every line.
    header_time: int | None = None
    made_up_turn: str | None = None

    def header(self, meta: Payload, at: int | None) -> bool:
        """Note one of the Session's own headers. Return whether it opens a migrated copy."""
        if meta.history_mode != PAGINATED:
            self.has_original = True
            return False
        # Only a migration says that a subagent which is no fork was handed lines.
        self.is_evident |= bool(meta.subagent_history_start_ordinal and not meta.forked_from_id)
        if self.has_original and meta.history_base is None:
            self.has_original, self.repeats_until = False, self.original_end
            self.is_evident, self.header_time = True, at
            return True
        return False

    def repeats(self, timeline: Timeline, payload: Payload) -> bool:
        """Whether the line was read already, from the file before its migration."""
        at = timeline.at
        if self.repeats_until is None:
            if self.has_original and at is not None and at > self.original_end:
                self.original_end = at
            return False
        lost_its_time = at == self.header_time and timeline.header.delegated_from is not None
        if (at or 0) > self.repeats_until or (lost_its_time and _counts_more(timeline, payload)):
            self.repeats_until = None
        return self.repeats_until is not None

    def item(self, item: Payload) -> None:
        if not self.is_evident and _is_made_up_item(item.id or ""):
            self.is_evident = True

    def made_up_start(self, event: Payload) -> bool:
        lacks_window = event.started_at is not None and event.model_context_window is None
        if _is_made_up(event.turn_id) or (self.is_evident and lacks_window):
            self.made_up_turn = event.turn_id
            return True
        return False

    def made_up_end(self, event: Payload) -> bool:
        is_bare = event.duration_ms is None and not event.last_agent_message
        is_its_end = event.turn_id is not None and event.turn_id == self.made_up_turn
        return _is_made_up(event.turn_id) or (is_its_end and is_bare)


def _counts_more(timeline: Timeline, event: Payload) -> bool:
    total = event.info and event.info.total_token_usage and event.info.total_token_usage.usage()
    return bool(total and total.input > timeline.header.totals.get("", NO_USAGE).input)


def _is_made_up(turn_id: str | None) -> bool:
    return turn_id is not None and turn_id.startswith(_MADE_UP_TURN)


def stated_turn(turn_id: str | None) -> str | None:
    """The turn's id, if the line had it before any migration."""
    return None if _is_made_up(turn_id) else turn_id
