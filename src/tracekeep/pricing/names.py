"""Finding a model in genai-prices, by what a trace calls it and its provider."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from genai_prices import data_snapshot, types

_LOCAL = re.compile(
    r"(^|[-_. ])(ollama|lm[-_ ]?studio|llama[-_.]?(cpp|server|swap)|llamafile|vllm|sglang|o?mlx"
    r"|localai|koboldcpp|gpt4all)($|[-_. ])|^(local|localhost|oss|jan)$"
)
_FREE_VARIANT = re.compile(r"[-:/]free$")
# What runtimes call providers, where the list would miss them or take them for another.
_PROVIDERS = {
    "azure": "azure",
    "fireworks": "fireworks",
    "openrouter": "openrouter",
    "together": "together",
    "z-ai": "zai",
}
# Others sell these makers' models at the makers' prices. Open models cost what each host likes.
_RESOLD = ("anthropic", "openai", "google", "x-ai")
_OF_BEDROCK = re.compile(r"(^|[./])anthropic\.claude")
# A setting that a runtime has added to the name.
_SETTINGS = re.compile(
    r"(\[\w+\]|-(1m|thinking|minimal|low|medium|x?high|fast)|:(thinking|floor|exacto))+$"
)
_HAS_SETTINGS = re.compile(r"claude|gpt-|gemini")
_RELEASE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|\d{3,8})(?![a-z\d])|-v\d:\d$")
_SAME_MODEL = re.compile(
    r"latest|preview|exp|default|customtools|v[12]|anthropic|global|us|eu|apac|au|jp|ca|gov"
)


class Listed(NamedTuple):
    provider: str
    model: types.ModelInfo
    # Whether the name asks for fast mode, which the model's own rates are not for.
    is_fast: bool


def is_free(model: str, provider: str | None) -> bool:
    """Whether it is a gateway's free variant, or ran on the user's own machine."""
    model = model.lower()
    host = (provider or model.rpartition("/")[0].partition("/")[0]).lower()
    is_hosted = "cloud" in host or model.endswith("cloud")
    return bool(_FREE_VARIANT.search(model) or (_LOCAL.search(host) and not is_hosted))


def find(model: str, provider: str | None) -> Listed | None:
    """The provider's own entry for the model, or else its maker's."""
    model = model.lower()
    if provider is None and model.startswith("openrouter/"):
        provider, _, model = model.partition("/")
    seller = _provider_named("aws" if _OF_BEDROCK.search(model) else provider or "")
    if seller is not None and (listed := _find_at(model, seller)):
        return listed
    listed = _find_at(model, None)
    if listed is None or seller is None or seller.id in _RESOLD:
        return listed
    return listed if listed.provider in _RESOLD and "gpt-oss" not in model else None


def _provider_named(name: str) -> types.Provider | None:
    name = name.lower()
    name = next((known for start, known in _PROVIDERS.items() if name.startswith(start)), name)
    return data_snapshot.find_provider_by_id(data_snapshot.get_snapshot().providers, name)


def _find_at(model: str, seller: types.Provider | None) -> Listed | None:
    for name, is_fast in _spellings(model):
        try:
            provider, info = data_snapshot.get_snapshot().find_provider_model(
                name, seller, None, None
            )
        except LookupError:
            continue
        if _is_same_model(name, info):
            return Listed(provider.id, info, is_fast)
    return None


def _spellings(model: str) -> Iterator[tuple[str, bool]]:
    # Gateways and clouds put their own name first: `anthropic/claude-…`, `us.anthropic.claude-…`.
    names = dict.fromkeys((model, model.rpartition("/")[2], model.rpartition("anthropic.")[2]))
    yield from ((name, False) for name in names)
    for name in names:
        if _HAS_SETTINGS.search(name) and (settings := _SETTINGS.search(name)):
            yield name[: settings.start()], "fast" in settings[0]


def _is_same_model(name: str, info: types.ModelInfo) -> bool:
    """The list also matches by a name's start or middle, and so takes `x-4-10` for `x-4-1`."""
    if name.startswith("ft:"):  # The rest of a fine-tuned model's name is its owner's.
        return True
    known = [info.id]
    for clause in _clauses(info.match):
        if isinstance(clause, types.ClauseRegex):
            if clause.regex.endswith("$") and clause.is_match(name):
                return True
        else:
            known += vars(clause).values()
    words = _words(name)
    # A start such as `chat-v3.` is meant to take in whatever follows.
    return any(
        words <= _words(each) or (each.endswith(".") and name.startswith(each)) for each in known
    )


def _clauses(match: types.MatchLogic) -> Iterator[types.MatchLogic]:
    if isinstance(match, types.ClauseOr | types.ClauseAnd):
        for each in match.or_ if isinstance(match, types.ClauseOr) else match.and_:
            yield from _clauses(each)
    else:
        yield match


def _words(name: str) -> Counter[str]:
    """Those that tell one model from another: not its date, release or region."""
    words = re.findall(r"[^\W_]+", _RELEASE.sub("", name.lower()))
    return Counter(word for word in words if not _SAME_MODEL.fullmatch(word))
