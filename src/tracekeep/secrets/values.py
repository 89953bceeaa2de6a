"""Where a value ends. A password may hold any sign, so only what chance seldom makes ends one."""

import re
from typing import NamedTuple

from tracekeep.secrets.plain import Plain
from tracekeep.secrets.randomness import randomness

QUOTES = b"\"'`"
# A space ends a value, and so do arrows, boxes and Chinese, but not other alphabets or the euro.
_SPACE = re.compile(rb"[\0-\x20\xe0\xe1\xe3-\xff]|\xe2(?!\x82)|$")
# What comes after a value with no space between. A `word` must not look random.
_JOINT = re.compile(
    rb"""(["'])[\])}]*[,:][\[{]*\1 | "[\]}]*,"\w+": | "[\]}]+,["{\[] | ["'][\]}]{2,}[,"] | \]\]><
    | [;&](?i:u?id|db|ssl|s[eprtv]|pwd?|key|url)= | ;(?:User|Initial)$ | </(?:t[dh]|[abp]|li|pwd?)>
    | (?: (?:["'][\])]*,|[;&,]|&amp;)(?=[\w.-]+=) | </(?=[\w:.-]+>) | ["']\)*\.(?=\w+\() )
      (?P<word>[A-Za-z][\w.-]{2,40})""",
    re.VERBOSE,
)
_STARTS_WITH_WORD = re.compile(
    rb"\W{0,2}(?:[A-Za-z][a-z_]{3}|[A-Z_]{4}|[A-Z]?[a-z]+[A-Z][a-z]{2})"
).match
_IS_SETTING = re.compile(rb"\W?(?:[A-Z_0-9]+|[a-z_.-]+)(?:[=:]|$)").match
_TRAILING = b"\"'`,;.:)]}>\\"
_HAS_NO_SIGNS = re.compile(rb"[\w+/=.~\x80-\xff-]*[!?]?").fullmatch
_IN_BRACKETS = re.compile(rb"""[(\[{]{1,2}([\w+/=-]{12,})[)\]}]{1,2}[.,;"]*""").fullmatch
_LONGEST_JUDGED, _LONGEST_PHRASE = 256, 128


class Value(NamedTuple):
    start: int
    text: bytes
    is_quoted: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def completed(plain: Plain, value: Value) -> Value:
    """A value is judged by its start, and only one that is masked is read to its end."""
    if len(value.text) < _LONGEST_JUDGED - 8:
        return value
    is_opened = plain.text[max(value.start - 1, 0)] in QUOTES and value.start > 0
    return value_at(plain, value.start - is_opened, len(plain.text))


def value_at(plain: Plain, start: int, longest: int = _LONGEST_JUDGED) -> Value:
    """The value that begins here, or in the quotes that do."""
    text, limit = plain.text, start + longest
    end = _run_end(text, start, limit)
    while end < limit and _goes_on(plain, start, end):
        end = _run_end(text, end + 1, limit)
    run, line = text[start:end], text[max(start - _LONGEST_PHRASE, 0) : start].rpartition(b"\n")[2]
    if run and run[0] in QUOTES:
        if (closing := _closing_quote(run)) > 0:
            return Value(start + 1, run[1:closing], True)
        rest, quote, after = text[end : end + _LONGEST_PHRASE].partition(run[:1])
        if quote and b"\n" not in rest and not after[:1].isalnum() and randomness(run) < 20:
            return Value(start + 1, run[1:] + rest, True)
        if _HAS_NO_SIGNS(run[1:].rstrip(_TRAILING)):  # The text was cut before the closing quote.
            start, run = start + 1, run[1:]
    if inner := _IN_BRACKETS(run):
        return Value(start + inner.start(1), inner[1])
    return Value(start, _trimmed(run, line))


def _run_end(text: bytes, start: int, limit: int) -> int:
    space = _SPACE.search(text, start, limit)
    end = space.start() if space else start
    # Within quotes that close, only what begins with a quote can be a joint.
    quote = text[start : start + 1]
    closing = text.find(quote, start + 1, end) if quote in QUOTES else -1
    if text.startswith(b'","', start):
        return start
    for joint in _JOINT.finditer(text, max(start, closing), end):
        word = joint["word"]
        if not word or (_STARTS_WITH_WORD(word) and randomness(word) < 3):
            return joint.start() + (joint[0][0] in QUOTES)
    return end


def _goes_on(plain: Plain, start: int, end: int) -> bool:
    """Whether what was read as a line's end is a backslash and a letter in a password."""
    text = plain.text
    if text[end : end + 1] not in (b"\n", b"\r", b"\t"):
        return False
    first = text[max(start, end - _LONGEST_JUDGED) : end]
    rest = text[end + 1 : _run_end(text, end + 1, end + _LONGEST_JUDGED)].rstrip(_TRAILING)
    is_word = _STARTS_WITH_WORD(rest) and (randomness(rest[:8]) < 5 or _IS_SETTING(rest))
    if not rest or rest.isdigit() or is_word or first[-1:] == b"\\":
        return False
    has_signs = len(first) <= 6 or not _HAS_NO_SIGNS(first.strip(_TRAILING))
    is_random = randomness(rest) >= (0 if has_signs else 12) and randomness(first) > -2
    return is_random and plain.was_escape(end)


def _closing_quote(run: bytes) -> int:
    """The last one, unless the value goes on after it."""
    last = run.rfind(run[:1])
    if last > 0 and run[last:].strip(_TRAILING + b"/") and randomness(run[last:]) > 0:
        return -1
    # The string that holds all this may end here too.
    earlier = run.rfind(run[:1], 1, last)
    if earlier > 0 and not (closers := run[earlier + 1 : last]).strip(b")]},;/>"):
        return earlier if closers or _HAS_NO_SIGNS(run[1:earlier]) else last
    return last


def _trimmed(run: bytes, line: bytes) -> bytes:
    """Without the punctuation after it. One with signs of its own loses only a closing quote."""
    bare = run.rstrip(_TRAILING)
    if _HAS_NO_SIGNS(bare):
        return bare
    for offset in range(len(run) - 1, len(bare) - 1, -1):
        if run[offset] in QUOTES and line.count(run[offset]) % 2:
            return run[:offset]
    return run
