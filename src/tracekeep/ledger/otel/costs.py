"""What a model turn cost, where its span does not say."""

from functools import lru_cache
from typing import Any

from tracekeep.ledger.otel import conventions
from tracekeep.ledger.otel.messages import parsed
from tracekeep.ledger.otel.span import Span
from tracekeep.ledger.records.content import Fields
from tracekeep.model.price_terms import ATTRIBUTE, PriceTerms
from tracekeep.pricing.prices import Prices

_TERMS = {
    "reasoning": (
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
    "service_tier": ("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
}
# Spans name the first two after the client library, which is used for many other hosts as well.
_NO_HOST = ("openai", "anthropic", conventions.UNKNOWN)


def price_terms(span: Span, invocation: Fields) -> PriceTerms:
    if ATTRIBUTE in span.attributes:
        return PriceTerms.read(parsed(span.attributes[ATTRIBUTE]))
    stated: dict[str, Any] = {
        term: conventions.first(span.attributes, names) for term, names in _TERMS.items()
    }
    if invocation["provider"].lower() not in _NO_HOST:
        stated["provider"] = invocation["provider"]
    return PriceTerms.read(stated)


def list_price(invocation: Fields, terms: PriceTerms, at_ms: int) -> float | None:
    """None unless the whole price is known, since a record cannot call it a lower bound."""
    if not {"tokens_in", "tokens_out"} <= invocation.keys():
        return None
    cache = invocation.get("cache_read_tokens"), invocation.get("cache_creation_tokens")
    usage = terms.usage(invocation["tokens_in"], invocation["tokens_out"], *cache)
    model = invocation["model_name"]
    cost = _prices_of(model).cost(at_ms, model, usage, terms.billing())
    return None if cost.usd is None or cost.lower_bound else round(cost.usd, 12)


@lru_cache(256)
def _prices_of(model: str) -> Prices:
    """One for each model, so that a server does not keep the rates of every name it was sent."""
    return Prices([])
