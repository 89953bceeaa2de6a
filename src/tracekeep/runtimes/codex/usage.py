"""A Session's model calls, and what its lines say of how they were billed."""

from msgspec import Struct

from tracekeep.model.facts import Billing, PartialUsage, Usage
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Payload, TokenInfo
from tracekeep.runtimes.codex.turns import Turns
from tracekeep.runtimes.reader import NO_USAGE, known_usage, usage_beyond, usage_since
from tracekeep.runtimes.timeline import Timeline

# Codex's fast mode is the provider's priority tier.
_TIERS = {"fast": "priority", "default": None}


def is_search(action: object) -> bool:
    """Opening a page, or finding text in one, is not billed as a search."""
    return string_at(action, "type") == "search"


class Counter(Struct):
    """Counts each response once, from whichever form of usage a release writes."""

    # A release that writes a record for each response repeats it in `token_count`.
    has_records: bool = False
    turn_total: tuple[str | None, Usage] | None = None
    # (response id, call id) of the latest response, which a compaction may turn out to own.
    latest: tuple[str | None, int] | None = None
    # The records since the latest running total.
    recorded: list[Usage] = []
    provider: str | None = None
    service_tier: str | None = None
    # The searches since the latest response was counted.
    searches: int = 0
    # Whether calls were dropped that cannot be counted, and no later call says so yet.
    lacks_calls: bool = False

    def configure(self, settings: Payload, *, is_whole: bool = False) -> None:
        """In settings that are whole, no tier means the standard one."""
        self.provider = settings.model_provider_id or settings.model_provider or self.provider
        if settings.service_tier or is_whole:
            self.service_tier = settings.service_tier

    def _billing(self, tier: str | None = None, is_total: bool = False) -> Billing:
        tier = tier or self.service_tier
        billing = Billing(
            self.provider,
            service_tier=_TIERS.get(tier or "", tier),
            web_searches=self.searches,
            is_total=is_total,
            lower_bound=self.lacks_calls,
        )
        self.searches, self.lacks_calls = 0, False
        return billing

    def record(self, timeline: Timeline, payload: Payload, model: str | None) -> None:
        self.has_records = True
        usage = payload.usage.usage() if payload.usage else None
        if payload.turn_token_usage and (so_far := payload.turn_token_usage.usage()):
            same_turn = self.turn_total is not None and self.turn_total[0] == payload.turn_id
            before = self.turn_total[1] if self.turn_total and same_turn else NO_USAGE
            usage = usage or usage_since(so_far, before)
            self.turn_total = (payload.turn_id, so_far)
        if usage is None and payload.usage:
            usage = known_usage(payload.usage)
        if usage is not None:
            response = payload.response_id and f"{payload.response_id} {payload.turn_id}"
            timeline.add_history_entry(f"{response} {usage.input} {usage.output}")
            billing = self._billing(payload.service_tier)
            call_id = timeline.count(response, payload.model or model, usage, billing=billing)
            self.latest = (payload.response_id, call_id) if call_id is not None else None
            self.recorded = [*self.recorded[-99:], usage]

    def token_count(
        self, timeline: Timeline, info: TokenInfo, turns: Turns, is_migrated: bool
    ) -> None:
        total = info.total_token_usage.usage() if info.total_token_usage else None
        last = info.last_token_usage.usage() if info.last_token_usage else None
        before = timeline.header.totals.get("", NO_USAGE)
        timeline.header.totals[""] = total or before
        # A fork that copied nothing still starts from its parent's last count.
        if turns.taken_over or (total == before and total != NO_USAGE):
            return
        if is_migrated and total and last:
            self._dropped(timeline, turns, usage_beyond(total, before), self.recorded or [last])
        self.recorded = []
        if self.has_records:
            return
        usage = last or (total and usage_since(total, before))
        if usage is None and info.last_token_usage:
            usage = known_usage(info.last_token_usage)
        if usage is not None and (usage.input or usage.output or isinstance(usage, PartialUsage)):
            timeline.count(None, turns.model, usage, billing=self._billing())
            reached = total or usage
            timeline.add_history_entry(f"{reached.input} {reached.output} {usage.input}")

    def _dropped(self, timeline: Timeline, turns: Turns, total: Usage, known: list[Usage]) -> None:
        """Count the calls whose lines a migration dropped, which the running total still holds."""
        is_first = total.input == timeline.header.totals[""].input
        for usage in known:
            total = usage_beyond(total, usage)
        if not (total.input and total.output):
            return
        if is_first and timeline.header.forked_from:  # Some of them may be its parent's.
            self.lacks_calls = timeline.header.delegated_from is not None
        else:
            billing = self._billing(is_total=True)
            timeline.count(None, turns.model, total, in_loop=False, billing=billing)

    def compacted(self, timeline: Timeline, response_id: str | None) -> None:
        if response_id and self.latest is not None and self.latest[0] == response_id:
            timeline.count_outside_loop(self.latest[1])
