"""Counts each response once, from whichever form of usage a release writes."""

from msgspec import Struct

from tracekeep.model.facts import Usage
from tracekeep.runtimes.codex.lines import Payload, TokenInfo
from tracekeep.runtimes.codex.turns import Turns
from tracekeep.runtimes.reader import NO_USAGE, usage_since
from tracekeep.runtimes.timeline import Timeline


class Counter(Struct):
    # A release that writes a record for each response repeats it in `token_count`.
    has_records: bool = False
    turn_total: tuple[str | None, Usage] | None = None
    # (response id, call id) of the latest response, which a compaction may turn out to own.
    latest: tuple[str | None, int] | None = None

    def record(self, timeline: Timeline, payload: Payload, model: str | None) -> None:
        self.has_records = True
        usage = payload.usage.usage() if payload.usage else None
        if payload.turn_token_usage and (so_far := payload.turn_token_usage.usage()):
            same_turn = self.turn_total is not None and self.turn_total[0] == payload.turn_id
            before = self.turn_total[1] if self.turn_total and same_turn else NO_USAGE
            usage = usage or usage_since(so_far, before)
            self.turn_total = (payload.turn_id, so_far)
        if usage is not None:
            response = payload.response_id and f"{payload.response_id} {payload.turn_id}"
            timeline.mark(f"{response} {usage.input} {usage.output}")
            call_id = timeline.count(response, payload.model or model, usage)
            self.latest = (payload.response_id, call_id) if call_id is not None else None

    def token_count(self, timeline: Timeline, info: TokenInfo, turns: Turns) -> None:
        total = info.total_token_usage.usage() if info.total_token_usage else None
        before = timeline.header.totals.get("", NO_USAGE)
        timeline.header.totals[""] = total or before
        if self.has_records:
            return
        # A fork that copied nothing still starts from its parent's last count.
        if turns.taken_over or (total == before and total != NO_USAGE):
            return
        last = info.last_token_usage.usage() if info.last_token_usage else None
        usage = last or (total and usage_since(total, before))
        if usage is not None and timeline.count(None, turns.model, usage) is not None:
            reached = total or usage
            timeline.mark(f"{reached.input} {reached.output} {usage.input}")

    def compacted(self, timeline: Timeline, response_id: str | None) -> None:
        if response_id and self.latest is not None and self.latest[0] == response_id:
            timeline.count_outside_loop(self.latest[1])
