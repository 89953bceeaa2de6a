"""What stands between a name and its value, in any syntax: punctuation, code and words."""

import re
from typing import NamedTuple

from tracekeep.secrets.plain import LINE_NUMBER
from tracekeep.secrets.randomness import randomness

_STEP = re.compile(
    rb"""(?P<gap>
      # What closes the last word and joins it to the next. After `b` or `N`, a quote opens.
      (?: (?<=[^\s=:(\[{,>]) (?<![\s(=][bruN@]) [*"'`\])]{0,4}
          (?: (?:=>|==)(?=[\s"']) | :[=:](?!\W\S) | :=(?=["']) | [:=,;(>|]
            | \ +=(?=[\w@!&.\x80-\xff-]++(?![^\s"',;])) )? )?
      # What cannot begin a value: spaces, other scripts, signs alone, and signs before a quote.
      (?: \n%b? | [\t\r\x20\x80-\xbf\xe0-\xff] | [^\w\s\x80-\xff]{1,5}+(?=\s) | [-=+|:]{6,}+(?=\s)
        | (?:[(\[{,:=]|=>){1,3}(?=["'`]) ){0,400}+ )
    (?=(?P<long>\S{4}|["']\S))? (?P<word> \S[^\s"'`,=:(>]{0,200}+ )"""
    % LINE_NUMBER,
    re.VERBOSE,
).match
_LEAD = re.compile(
    rb"""</?[A-Za-z][\w:.-]+>(?<![A-Z]..>) | <!\[CDATA\[                # A tag.
    | -{0,2}(?:[A-Za-z][a-z_]{3,}|[A-Z_]{4,})[\w-]{0,32}(?=[=:][^/])    # A label.
    | (?:[\w.:&$@\[\]!?<>{,-]{0,48}[(\[=,:]|\(?[bruN@])(?=["'].)        # All up to a quote.""",
    re.VERBOSE,
).match
_SURELY_CODE = re.compile(rb"(?:[a-z_]{3}[!?]|[a-z_]{5}|CDATA)[(\[]$|^[A-Z]+(?:_[A-Z]+)+$").search
_JOINS_CODE = re.compile(rb".\(|.::|\w|\d,").fullmatch
_PARTS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall


def _words(text: bytes) -> frozenset[bytes]:
    return frozenset(text.split())


# Words that say "here is the value", that say nothing, and that say it is something else.
VALUE_WORDS = _words(b"value values default string")
FILLERS = VALUE_WORDS | _words(
    b"is was be to as by with for of the a an my our your now set new currently here it this "
    b"ist es est b r u n str text char byte bytes some from cdata plain plaintext encrypted body "
    b"bearer basic"
)
OTHER_THINGS = _words(
    b"id ids uid uuid guid sid arn name path file dir url uri hash sha digest checksum integrity "
    b"fingerprint thumbprint commit rev revision ref etag version signature nonce count pattern "
    b"regex re session request trace error exception type length"
)


class Step(NamedTuple):
    """The next word, which may instead be the start of a value."""

    gap: bytes
    start: int
    end: int
    may_be_value: bool


def step(text: bytes, at: int) -> Step | None:
    if not (match := _STEP(text, at)):
        return None
    gap, start = match["gap"], match.start("word")
    lead = lead_end(text, start)
    # Without quotes, this is an argument, a member, a block, or more of a list of numbers.
    is_code = text[start] not in b"\"'`" and bool(_JOINS_CODE(text, at - 1, start))
    return Step(gap, start, lead or match.end(), bool(match["long"]) and not (lead or is_code))


def lead_end(text: bytes, start: int) -> int | None:
    """Where the code ends that begins here and leads to a value with no space between."""
    lead = _LEAD(text, start)
    if lead and (_SURELY_CODE(lead[0]) or randomness(lead[0]) < len(lead[0]) / 2):
        return lead.end()
    return None


def last_part(identifier: bytes) -> bytes:
    """The word that says what it is, such as `id` in `requestId`."""
    parts: list[bytes] = _PARTS(identifier[-32:])
    return parts[-1].lower() if parts else b""
