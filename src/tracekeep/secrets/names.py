"""The names that mean a credential. `stems.py` or `rules.yaml` must lead to each."""

import re
from collections.abc import Iterator
from enum import Enum
from string import ascii_letters, digits
from typing import NamedTuple

from tracekeep.secrets.randomness import randomness
from tracekeep.secrets.stems import Stem, promising


class Kind(Enum):
    """What a name's value may be."""

    PASSWORD = "anything that a person may choose"
    SECRET = "a token or a key"
    VAGUE = "often no credential at all"


class Name(NamedTuple):
    kind: Kind
    # The whole identifier, such as `--db-password-2`, and where it is.
    spelled: bytes
    start: int
    end: int
    # What the identifier has after the word that makes it a name.
    suffix: bytes
    stem: Stem


_KEYS = "api|access|account|auth|client|private|signing|encryption|license|master|service|app"
# The start of a word, also within `camelCase`.
_WORD = r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_NAMES = re.compile(
    rf"""(?=[a-ei-mp-uwпПパ密비令]) (?:
    (?P<PASSWORD> pass_?(?:w(?:or)?d|phrase|code|wort)s? | identified\ by | kennwort | wachtwoord
        | mot\ de\ passe | contrase(?:ñ|n)a | {_WORD}senha | (?:п|П)ароль | 密码 | 密碼 | パスワード
        | 비밀번호 | (?<!by)(?<!com)(?<!sur)pass | pss?wd? | pwd? | {_WORD}psk )
    | (?P<SECRET> secret(?:[_.-]?key(?:_base)?|s)? | tokens? | credentials? | {_WORD}creds?
        | (?:{_KEYS})[_.\ -]?keys? | (?<=[_.-])auth | authori[sz]ation | 密钥 | 令牌 )
    | (?P<VAGUE> keys? | {_WORD}(?:salt|pepper) | auth | (?<=[?&;-])sig(?:nature)?=
        | login(?:[(\ ]|(?=:)) | (?:log|sign)\ in | connect(?:ion)?\( | wifi\.begin\(
        | jwt\.(?:sign|verify|encode|decode)\( )
    ) (?-i:(?<=[^A-Za-z])|(?![a-z])(?!(?<=[A-Z])[A-Z]))
    (?=(?P<suffix>(?<=[A-Za-z])(?:\.?[\w-]){{0,48}}+|))""".encode(),
    re.IGNORECASE | re.VERBOSE,
)
_IN_IDENTIFIERS = f"{ascii_letters}{digits}_.-".encode()
# A stem may be only the end of its name, as in `encryption_key`.
_MARGIN, _LONGEST = 15, 64
# Keys that open nothing.
_PUBLIC = re.compile(
    rb"(?:pub(?:lic)?|primary|foreign|cache|sort|partition|row|object|idempotency|host|hot|mon"
    rb"|verif\w+)[_ -]?keys?$",
    re.IGNORECASE,
).search
# Base64 holds every short word, and a path may hold any.
_GOES_ON = re.compile(rb"(?<=\w)(?:[\w+/@]|\\\w)").match


def names(text: bytes, stem_ends: list[int]) -> Iterator[Name]:
    """Those with these stems that may have a value, each once."""
    done = 0
    for stem in promising(text, sorted(stem_ends)):
        for found in _NAMES.finditer(text, max(stem.end - _MARGIN, done), stem.end + _MARGIN):
            if found.start() < stem.end <= found.end():
                done = found.end()
                if name := _whole_name(text, found.start(), stem):
                    yield name


def all_names(text: bytes) -> Iterator[Name]:
    """Also those with no value in sight. This is too slow for a long text."""
    for found in _NAMES.finditer(text):
        if name := _whole_name(text, found.start(), Stem(found.end(), False, False)):
            yield name


def _whole_name(text: bytes, at: int, stem: Stem) -> Name | None:
    match = _NAMES.match(text, at)
    if not match or _GOES_ON(text, end := match.end("suffix")):
        return None
    kind = Kind.PASSWORD if match["PASSWORD"] else Kind.SECRET if match["SECRET"] else Kind.VAGUE
    before = text[max(at - _LONGEST, 0) : at]
    start = at - len(before) + len(before.rstrip(_IN_IDENTIFIERS))
    if kind is Kind.VAGUE and (text[start - 1 : start] == b"/" or _PUBLIC(before[-16:] + match[0])):
        return None
    # A short word turns up by chance in an id.
    if len(match[0]) <= 4 and end - start > 16 and randomness(text[start:end]) > 15:
        return None
    return Name(kind, text[start:end], start, end, match["suffix"], stem)
