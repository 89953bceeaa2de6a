"""What a response is billed for: its own tokens, and the requests made on its behalf."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tracekeep.model.facts import PLAIN_BILLING, Billing, Usage
from tracekeep.runtimes.claude.lines import Tokens
from tracekeep.runtimes.reader import usage_beyond

# A cloud that resells the models marks the ids of its responses.
_PROVIDERS = {"msg_bdrk_": "amazon-bedrock", "msg_vrtx_": "google-vertex"}
_MARK_LENGTH = len("msg_bdrk_")
_STANDARD = (None, "standard")
_ANYWHERE = (None, "", "global", "not_available")
_FALLBACK = "fallback_message"


class Request(NamedTuple):
    """`part` tells it from the response's other requests, and is empty for the response itself."""

    part: str
    model: str | None
    usage: Usage
    billing: Billing
    in_loop: bool = True


def billing_of(tokens: Tokens, response_id: str | None, lower_bound: bool = False) -> Billing:
    provider = _PROVIDERS.get(response_id[:_MARK_LENGTH]) if response_id else None
    speed = None if tokens.speed in _STANDARD else tokens.speed
    tier = None if tokens.service_tier in _STANDARD else tokens.service_tier
    searches = tokens.server_tool_use.web_search_requests if tokens.server_tool_use else None
    region = None if tokens.inference_geo in _ANYWHERE else tokens.inference_geo
    if not (provider or speed or tier or searches or lower_bound or region):
        return PLAIN_BILLING
    return Billing(provider, speed, tier, searches or 0, lower_bound=lower_bound, region=region)


def is_one_request(tokens: Tokens) -> bool:
    steps = tokens.iterations
    return not steps or (len(steps) == 1 and steps[0].type == "message")


def requests_in(
    tokens: Tokens, model: str | None, usage: Usage, billing: Billing
) -> Iterator[Request]:
    """The response's counts sum up the steps of the model that answered. They leave out an
    advisor's, a compaction's, and those of a model that declined and was fallen back from."""
    steps = [(step, used) for step in tokens.iterations or () if (used := step.usage())]
    fallback = next((step.model for step, _ in steps if step.type == _FALLBACK), None)
    # A gateway may have added them all up.
    whole = sum(used.input for _, used in steps), sum(used.output for _, used in steps)
    includes_all = whole == (usage.input, usage.output)
    own_steps = 0
    for position, (step, used) in enumerate(steps):
        declined = step.type == "message" and fallback and step.model not in (None, fallback)
        if step.type in (None, "message", _FALLBACK) and not declined:
            own_steps += 1
            continue
        if includes_all:
            usage = usage_beyond(usage, used)
        if used.output or not declined:  # Declining before any output is free.
            speed = None if step.model not in (None, model) else billing.speed
            rates = Billing(billing.provider, speed, billing.service_tier, region=billing.region)
            in_loop = step.type != "compaction"
            yield Request(f" {position}", step.model or model, used, rates, in_loop)
    yield Request("", fallback or model, usage, replace(billing, is_total=own_steps > 1))
