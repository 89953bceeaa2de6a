"""Counts a Session's usage once, from the store's requests and the totals at each shutdown."""

from bisect import insort
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import astuple

from tracekeep.model.facts import Amendment, Billing, Usage
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.copilot.lines import Metrics, Row, Tokens
from tracekeep.runtimes.reader import (
    NO_USAGE,
    UNKNOWN_USAGE,
    known_usage,
    usage_beyond,
    usage_since,
)
from tracekeep.runtimes.timeline import Timeline

# A credit is a cent, and is counted in billionths.
_NANO_CREDITS_IN_A_DOLLAR = 1e11
# A request's row may be written this long after its response.
_LAG_MS = 5000
# How many requests around a compaction are compared with it.
_RECENT = 8


class Request(Struct, array_like=True, gc=False):
    at: int
    call_id: int
    model: str
    usage: Usage
    credits: float | None
    is_compaction: bool


class Meter(Struct):
    """The store's rows are read before the events, which then give each request its Loop."""

    # The requests that the events have not reached, latest first, and the last that they have.
    ahead: list[Request] = []
    reached: list[Request] = []
    # For each model, since the last shutdown: the replies' output, and what is counted already.
    replied: dict[str, int] = {}
    counted: dict[str, Usage] = {}
    counted_credits: dict[str, float | None] = {}
    # For each model, at the last shutdown.
    total_credits: dict[str, float] = {}
    loops_reported: int = 0
    # Whether some request has no time, and so may be part of any later total.
    untimed: bool = False

    def add_request(self, timeline: Timeline, row_id: str, row: Row) -> None:
        cache = row.cache_read_tokens, row.cache_write_tokens
        usage = known_usage(
            Tokens(row.input_tokens, row.output_tokens, *cache, row.reasoning_tokens)
        )
        billing = Billing(charged_usd=_dollars(row.total_nano_aiu))
        key = f"{row_id} {row.created_at}"  # A store that is made anew uses its ids again.
        is_revised = key in timeline.responses
        timeline.set_time(row.created_at)
        with timeline.using(step=0):  # No fork copies it.
            call_id = timeline.count(key, row.model, usage, False, billing)
        if call_id is None:
            return
        if is_revised:
            self.ahead = [each for each in self.ahead if each.call_id != call_id]
        at, is_compaction = epoch_ms(row.created_at) or 0, row.initiator == "compaction"
        self.untimed = self.untimed or not at
        request = Request(at, call_id, row.model or "", usage, row.total_nano_aiu, is_compaction)
        insort(self.ahead, request, key=lambda each: -each.at)

    def reach(self, timeline: Timeline) -> None:
        """An event is about to be read. The requests up to its time were the current Loop's."""
        while self.ahead and self.ahead[-1].at <= (timeline.at or 0):
            request = self.ahead.pop()
            _assign(timeline, request)
            # A total has the credits of a compaction, and not its tokens.
            usage = NO_USAGE if request.is_compaction else request.usage
            self._note(request.model, usage, request.credits)
            self.reached.append(request)
        del self.reached[:-_RECENT]

    def look_ahead(self, timeline: Timeline) -> None:
        """The Loop has ended. Its last request may be dated after the last event there is."""
        until = (timeline.at or 0) + _LAG_MS
        for request in takewhile(lambda each: each.at <= until, reversed(self.ahead)):
            _assign(timeline, request)

    def add_compaction(self, timeline: Timeline, tokens: Tokens, model: str | None) -> None:
        usage = tokens.usage()
        if usage is None:
            return
        for request in (*self.reached, *self.ahead[-_RECENT:]):
            if (request.usage.input, request.usage.output) == (usage.input, usage.output):
                request.is_compaction = True
                timeline.count_outside_loop(request.call_id)
                return
        credits = tokens.copilot_usage.total_nano_aiu if tokens.copilot_usage else None
        timeline.count(None, model, usage, False, Billing(charged_usd=_dollars(credits)))
        self._note(model or "", NO_USAGE, credits)

    def add_totals(self, timeline: Timeline, totals: dict[str, Metrics]) -> None:
        """Count what the store lacks. That is a Loop's if the Loop ran alone."""
        alone = timeline.loop_count == self.loops_reported + 1
        reported, surplus = timeline.header.totals, {}
        for model, metrics in totals.items():
            total = metrics.usage.usage()
            if total is None:
                if model not in self.counted:
                    timeline.count(None, model, UNKNOWN_USAGE, alone)
                continue
            # Some releases carry the totals over a resume, and some start them again.
            afresh = total.output == self.replied.get(model)
            used = usage_since(total, NO_USAGE if afresh else reported.get(model, NO_USAGE))
            carried = (used.input, used.output) != (total.input, total.output)
            credits = self._credits_left(model, metrics.total_nano_aiu, carried)
            counted = self.counted.get(model, NO_USAGE)
            rest, surplus[model] = usage_beyond(used, counted), usage_beyond(counted, used)
            if rest.input or rest.output:
                billing = Billing(charged_usd=_dollars(credits), is_total=metrics.is_of_several())
                timeline.count(None, model, rest, alone, billing)
            reported[model] = total
        self.counted = self.counted | surplus if self.untimed else {}
        self.replied, self.counted_credits = {}, {}
        self.loops_reported = timeline.loop_count

    def _credits_left(self, model: str, total: float | None, carried: bool) -> float | None:
        """Those of a total that no call has yet. None if any part of that sum is unknown."""
        earlier = self.total_credits.pop(model, None)
        if total is None:
            return None
        self.total_credits[model] = total
        earlier, counted = earlier if carried else 0, self.counted_credits.get(model, 0)
        return None if earlier is None or counted is None else total - earlier - counted

    def _note(self, model: str, usage: Usage, credits: float | None) -> None:
        pairs = zip(astuple(self.counted.get(model, NO_USAGE)), astuple(usage), strict=True)
        sums = [None if a is None and b is None else (a or 0) + (b or 0) for a, b in pairs]
        self.counted[model] = Usage(*sums)  # type: ignore[arg-type]
        so_far = self.counted_credits.get(model, 0)
        known = so_far is not None and credits is not None
        self.counted_credits[model] = (so_far or 0) + (credits or 0) if known else None


def _assign(timeline: Timeline, request: Request) -> None:
    loop = timeline.loop
    if loop is None or request.is_compaction:
        return
    if loop.ended_at is None or request.at <= loop.ended_at + _LAG_MS:
        values = {"loop_id": loop.loop_id}
        timeline.facts.amendments.append(Amendment("model_calls", request.call_id, values))


def _dollars(nano_credits: float | None) -> float | None:
    """Zero is written where credits are not how the call was paid for."""
    return nano_credits / _NANO_CREDITS_IN_A_DOLLAR if nano_credits and nano_credits > 0 else None
