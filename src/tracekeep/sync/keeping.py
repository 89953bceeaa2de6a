"""Which of a runtime's files are archived.

Traces are. So is whatever else has a Session's id in its path, or lies in the runtime's
`session_data`. Credentials, settings and caches never are. The rest is left out, and named.
"""

import re
from enum import Enum, auto
from functools import cache

from tracekeep.runtimes.base import Runtime
from tracekeep.sync.places import Spot

# A larger file that no reader knows is more likely a download or a disk image than history.
LARGEST_KEPT_BYTES = 256 << 20
DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".vscdb")

_is_credential = re.compile(
    r"""\.env(\..*)? | .*\.(env|pem|key|p12|pfx|jks|keychain(-db)?) | id_(rsa|dsa|ecdsa|ed25519).*
    | \.(ssh|aws|azure|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|claude\.json.*)
    | client_secret_.*\.json
    | (.*[._-] | .*(?-i:[a-z](?=[A-Z])))?
        (credentials?|creds|secrets?|o?auth|tokens?|cookies?|accounts?|(api)?keys?|passwords?|keyring)
        (\.(jsonl?|ya?ml|toml|txt|db|sqlite3?|enc|bin|dat))?
        (~ | \.(bak|backup|old|orig|new|te?mp|\d).*)?""",
    re.I | re.X,
).fullmatch
_is_setting_or_cache = re.compile(
    r"""(.*[._-])? (settings|config|preferences|mcp) ([._-]local)? \.(json[c5]?|toml|ya?ml|ini) .*
    | (.*[._-])? caches? (\.\w+)? | .*\.(lock|pid|sock|tmp|pyc) | .*-(wal|shm|journal)
    | \.(git|venv|config|DS_Store) | node_modules | __pycache__ | Thumbs\.db""",
    re.I | re.X,
).fullmatch


class Fate(Enum):
    KEPT = auto()
    NEVER = auto()
    LEFT_OUT = auto()


def is_credential(name: str) -> bool:
    return bool(_is_credential(name))


def is_private(name: str) -> bool:
    """Whether the name is that of a credential, a setting or a cache, in any runtime."""
    return bool(_is_credential(name) or _is_setting_or_cache(name))


@cache
def _matcher(patterns: tuple[str, ...], end: str) -> re.Pattern[str]:
    each = (re.escape(pattern).replace(r"\*", "[^/]*") for pattern in patterns)
    return re.compile(f"(?:{'|'.join(each) or '(?!)'}){end}")


def _is_under(patterns: tuple[str, ...], place: str) -> bool:
    return bool(_matcher(patterns, r"(?:/|\Z)").match(place))


def _innermost(spot: Spot) -> str:
    """An app may give each Session a whole home of its own."""
    return spot.place.rpartition(f"/{spot.runtime.home}/")[2]


@cache
def _with_folders(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """The patterns, and those of the folders that lead to them."""
    names = [pattern.split("/") for pattern in patterns]
    return tuple({"/".join(each[:end]): 0 for each in names for end in range(len(each) + 1)})


def is_ruled_out(spot: Spot) -> bool:
    if spot.runtime.shares_home:
        wanted = _with_folders(spot.runtime.layout + spot.runtime.session_data)
        return not (_matcher(wanted, r"\Z").match(_innermost(spot)) or is_session_data(spot))
    return _is_under(spot.runtime.not_history, _innermost(spot)) and not fits_layout(spot)


def holds_traces(spot: Spot) -> bool:
    return _is_under(spot.runtime.folders, _innermost(spot))


def fits_layout(spot: Spot) -> bool:
    return bool(_matcher(spot.runtime.layout, r"\Z").match(_innermost(spot)))


def is_session_data(spot: Spot) -> bool:
    return _is_under(spot.runtime.session_data, _innermost(spot))


def ids_in(runtime: Runtime, place: str) -> list[str]:
    """What may be Sessions' ids in the place, the innermost first."""
    return [found[0] for found in re.finditer(runtime.id_pattern, place)][::-1]


def names_a_session(spot: Spot) -> bool:
    """An app's own folders are named by ids too, of accounts."""
    place = _innermost(spot)
    return bool(ids_in(spot.runtime, place)) and not _is_under(spot.runtime.app_folders, place)


def fate_of(spot: Spot) -> Fate:
    """What becomes of a file or folder that no runtime claims."""
    runtime, names = spot.runtime, _innermost(spot).split("/")
    # A project may be called `auth` or `cache`, so only names from a Session's own down count.
    first = next((i for i, name in enumerate(names) if re.search(runtime.id_pattern, name)), -1)
    start = first % len(names) if holds_traces(spot) else 0
    # So may a saved chat, and the runtime knows what such a file is whatever it is called.
    if holds_traces(spot) and _matcher(runtime.session_data, r"\Z").match("/".join(names)):
        start = len(names)
    if is_ruled_out(spot) or any(map(is_private, names[start:])):
        return Fate.NEVER
    return Fate.KEPT if is_session_data(spot) or names_a_session(spot) else Fate.LEFT_OUT
