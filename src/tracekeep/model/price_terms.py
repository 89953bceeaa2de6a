"""What a call's price depends on, beyond the fields that spans and TraceRecords have for it."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tracekeep.model.facts import Billing, Count, Usage

# The span attribute that holds them as JSON.
ATTRIBUTE = "tracekeep.price_terms"

_Word = Annotated[str, Meta(max_length=256)]


class PriceTerms(Struct, frozen=True, omit_defaults=True, gc=False):
    """Each is named as its column of `model_calls` is."""

    cache_write_1h: Count | None = None
    reasoning: Count | None = None
    provider: _Word | None = None
    speed: _Word | None = None
    service_tier: _Word | None = None
    web_searches: Count = 0
    charged_usd: Annotated[float, Meta(ge=0, lt=2**40)] | None = None
    is_total: bool = False
    undercounted: bool = False
    region: _Word | None = None

    @classmethod
    def read(cls, stated: Any) -> "PriceTerms":
        """Terms that cannot be read leave the ordinary price as a lower bound."""
        try:
            return msgspec.convert(stated, cls, strict=False, from_attributes=True)
        except msgspec.ValidationError:
            return cls(undercounted=True)

    def usage(self, given: int, output: int, cached: int | None, written: int | None) -> Usage:
        # Providers differ on whether input includes the cache. If it cannot, it does not.
        in_cache = (cached or 0) + (written or 0)
        total = given + in_cache if in_cache > given else given
        return Usage(total, output, cached, written, self.cache_write_1h, self.reasoning)

    def billing(self) -> Billing:
        return Billing(
            provider=self.provider,
            speed=self.speed,
            service_tier=self.service_tier,
            web_searches=self.web_searches,
            charged_usd=self.charged_usd,
            is_total=self.is_total,
            lower_bound=self.undercounted,
            region=self.region,
        )
