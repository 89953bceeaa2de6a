"""The prices that a user gives in the data folder's `prices.toml`."""

import re
from datetime import date, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tracekeep.errors import InvalidInputError
from tracekeep.folder import PRICES_FILE
from tracekeep.model.facts import Billing, Usage
from tracekeep.pricing.prices import FAR_FUTURE
from tracekeep.pricing.rates import Cost, Tier, at_least, special_terms

# The upper bound keeps out `inf` and `nan`.
_Amount = Annotated[float, Meta(ge=0, le=1e9)]
_MILLION = 1_000_000
# What `usage --by model` calls a model that the trace does not name.
_UNNAMED = "unknown"


class Entry(Struct, forbid_unknown_fields=True):
    """One `[[price]]`. Rates are dollars for a million tokens, or for a thousand searches."""

    model: Annotated[str, Meta(min_length=1)]
    provider: str | None = None
    speed: str | None = None
    service_tier: str | None = None
    since: date | None = None
    until: date | None = None
    input: _Amount | None = None
    output: _Amount | None = None
    cached: _Amount | None = None
    cache_write: _Amount | None = None
    cache_write_1h: _Amount | None = None
    web_search: _Amount | None = None
    # Of the list price, in place of rates.
    multiplier: _Amount | None = None

    def __post_init__(self) -> None:
        others = (self.cached, self.cache_write, self.cache_write_1h, self.web_search)
        if self.multiplier is None:
            for key in ("input", "output"):
                if getattr(self, key) is None:
                    raise ValueError(f"`{key}` is missing")
        elif any(rate is not None for rate in (self.input, self.output, *others)):
            raise ValueError("give either `multiplier` or rates, not both")
        if self.since and self.until and self.until < self.since:
            raise ValueError("`until` is before `since`")

    def names(self, model: str, billing: Billing) -> bool:
        """Whether it is for such calls, at some time."""
        if billing.charged_usd is not None and self.provider is None:
            return False
        return (
            _matches(model, self.model)
            and _matches(billing.provider or "", self.provider)
            and _matches(billing.speed or "standard", self.speed)
            and _matches(billing.service_tier or "standard", self.service_tier)
        )

    def holds_at(self, moment: int) -> bool:
        """Days are local, as in `usage`, and both ends count."""
        if self.since is None and self.until is None:
            return True
        day = datetime.fromtimestamp(max(moment // 1000, 86_400)).date()
        return (self.since or day) <= day <= (self.until or day)

    def cost(self, usage: Usage, billing: Billing, listed: Cost) -> Cost:
        if self.multiplier is not None:
            if self.multiplier == 0:
                return Cost(0.0)
            return Cost(listed.usd and listed.usd * self.multiplier, listed.lower_bound)
        plain, output = self.input or 0, self.output or 0
        cached = plain if self.cached is None else self.cached
        written = plain if self.cache_write is None else self.cache_write
        for_an_hour = written if self.cache_write_1h is None else self.cache_write_1h
        each = (rate / _MILLION for rate in (plain, cached, written, for_an_hour, output, output))
        search = None if self.web_search is None else self.web_search / 1000
        rates: list[Any] = [*each, search]
        unnamed = Billing(
            speed=None if self.speed else billing.speed,
            service_tier=None if self.service_tier else billing.service_tier,
        )
        return at_least([Tier(0, 0, *rates)], special_terms(unnamed)).cost(usage, billing)


class OwnPrices:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self._named: dict[tuple[object, ...], list[Entry]] = {}

    def digest(self) -> int | None:
        """Equal for files that give the same prices."""
        from xxhash import xxh3_64_intdigest

        return xxh3_64_intdigest(msgspec.json.encode(self.entries)) >> 1 if self.entries else None

    def cost(
        self, at: int | None, model: str | None, usage: Usage, billing: Billing, listed: Cost
    ) -> Cost:
        """By the first entry that fits, or else as `listed`."""
        is_charged = billing.charged_usd is not None
        key = model, billing.provider, billing.speed, billing.service_tier, is_charged
        if key not in self._named:
            name = model or _UNNAMED
            self._named[key] = [each for each in self.entries if each.names(name, billing)]
        for entry in self._named[key]:
            if entry.holds_at(FAR_FUTURE if at is None else at):
                return entry.cost(usage, billing, listed)
        return listed


def _matches(name: str, pattern: str | None) -> bool:
    """Only `*` and `?` are special: a model's name may hold brackets."""
    return pattern is None or fnmatchcase(name.lower(), pattern.lower().replace("[", "[[]"))


def read_own_prices(folder: Path) -> OwnPrices:
    """Raise `InvalidInputError` if the file is there and cannot be used."""
    path = folder / PRICES_FILE
    try:
        return OwnPrices(_entries(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return OwnPrices([])
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"cannot use {path}: {error}") from error


def _entries(data: bytes) -> list[Entry]:
    import tomllib

    # Windows PowerShell writes UTF-16.
    text = data.decode(
        "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace"
    )
    document = tomllib.loads(re.sub(r"\r\n?", "\n", text))
    tables = document.pop("price", [])
    for key in document:
        raise ValueError(f"unknown key `{key}`; each entry begins with a line [[price]]")
    if not isinstance(tables, list):
        raise ValueError("each entry begins with a line [[price]], in two pairs of brackets")
    return [_entry(table, number) for number, table in enumerate(tables, 1)]


def _entry(table: object, number: int) -> Entry:
    try:
        return msgspec.convert(table, Entry)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace(" | null", "")
        if "unknown field" in cause:
            cause += f"; the keys are {', '.join(Entry.__struct_fields__)}"
        raise ValueError(f"[[price]] number {number}: {cause}") from error
