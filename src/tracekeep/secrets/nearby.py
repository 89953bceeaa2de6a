"""The value that a credential's name stands for: in its column, after it, or before it.

No syntax is parsed. The more words lie between name and value, the more random the value must look.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from tracekeep.secrets.assigned import is_assigned
from tracekeep.secrets.between import FILLERS, OTHER_THINGS, VALUE_WORDS, last_part, lead_end, step
from tracekeep.secrets.names import Kind, Name, names
from tracekeep.secrets.plain import LINE_NUMBER, Plain
from tracekeep.secrets.plausible import has_letters_and_digits, is_id, is_random, looks_chosen
from tracekeep.secrets.tables import cells_under
from tracekeep.secrets.values import Value, completed, value_at

# The bits that a value needs next to its name and when it is only near, and the most words between.
_LIMITS = {Kind.PASSWORD: (0, 4, 10), Kind.SECRET: (3, 9, 7), Kind.VAGUE: (6, 12, 4)}
_SHORTEST, _MOST_STEPS, _REACH = 7, 32, 240

_IS_LABEL = re.compile(rb"""["']? ?[:=](?![:=])""").match
_IS_KEY = re.compile(rb"""(["'])[\w.-]{1,64}\1:""").match
_HAS_FIELDS = re.compile(rb"""["']? ?[:=][ \r]*[\n{\[]""").match
_NEW_FIELD = re.compile(rb"[,;\n]").search
_LEADS_ON = re.compile(rb"[:=(\[{\\|>-][ \r]*\n").search
_VALUE_WORD = re.compile(rb"(?i:value|default)|<string").search
_POINTS_AT = re.compile(rb"(?:\b(?:is|to)\s|[:=/>\[|,\t])\s*$").search
_NEXT_IN_LIST = re.compile(rb"""["'](?=,\s*["'])|["']?\r?\n *-(?= )""").match
_NEXT_ROW = re.compile(rb"""["'][^()\[\]\n]{0,200}[)\]](?=,\s*[(\[])""").match
# What ties a value to a name that comes after it.
_TIE = re.compile(
    rb"""\s(?:is|was|as|for|\#|//|--|<-|\||>>?)\s|\s\(|\bname["']?\s?[:=]|\xe2\x86\x90"""
)
_LINE_START = re.compile(rb"\n?%b|" % LINE_NUMBER)
_RUN_START = re.compile(rb'(?<![^\s=:(,>"\x92])[!-~](?=[!-~]{7})').search


def named(plain: Plain, stem_ends: list[int]) -> Iterator[tuple[Name, Value]]:
    """Each value that is likely a credential, with the name that says so."""
    seen, last = set[int](), Value(0, b"")

    def is_new(value: Value) -> bool:
        """What follows a value that an earlier name led to has been read already."""
        return value.start not in seen

    for name in names(plain.text, stem_ends):
        if last.start < name.end <= last.end or last_part(name.suffix) in OTHER_THINGS:
            continue
        values = list(takewhile(is_new, _under(plain, name)))
        for value in values or [*_before(plain, name), *takewhile(is_new, _after(plain, name))]:
            seen.add(value.start)
            last = completed(plain, value)
            yield name, last


def _under(plain: Plain, name: Name) -> Iterator[Value]:
    misses = 0
    for cell in cells_under(plain.text, name):
        misses = 0 if _is_credential(name, cell, 0) else misses + 1
        if not misses:
            yield cell
        elif misses == _MOST_STEPS:
            return


def _after(plain: Plain, name: Name) -> Iterator[Value]:
    """The first value, and the rest of its list or those of further rows, as SQL has them."""
    text, at = plain.text, name.end
    while value := _first_after(plain, name, at):
        yield value
        is_list = b"[" in text[name.end : name.end + 8] + text[value.start - 2 : value.start - 1]
        is_list |= b"- " in text[value.start - 3 : value.start]
        more = (is_list and _NEXT_IN_LIST(text, value.end)) or _NEXT_ROW(text, value.end)
        if not more:
            return
        at = more.end()


def _first_after(plain: Plain, name: Name, at: int) -> Value | None:
    text, most_words = plain.text, _LIMITS[name.kind][2]
    # Fields under the name are its own, and those beside it are not.
    has_fields = bool(_HAS_FIELDS(text, at))
    # What the next value would be assigned to, and how many words that matter have passed.
    label, words = (name.spelled, 0) if at == name.end else (b"", 1)
    # Once another field or line has begun, only a word such as `value` leads back to the name.
    has_left = False
    for _ in range(_MOST_STEPS):
        if not (found := step(text, at)):
            break
        gap, start, at, may_be_value = found
        has_left |= words > most_words or (words > 0 and b"\n" in gap and not _LEADS_ON(gap))
        if has_left and not _VALUE_WORD(text, start, name.end + _REACH):
            break
        if may_be_value and not has_left and not _IS_KEY(text, start):
            value = value_at(plain, start)
            if label and is_assigned(text, name, label, gap, value):
                return value
            if not words and _is_stated(text, name, value):
                return value
            if _is_credential(name, value, words) and not _is_stray_id(text, name, value, words):
                return value
        word, is_label = text[start:at], _IS_LABEL(text, at)
        part, label = last_part(word), b""
        if part in VALUE_WORDS and (is_label or word.startswith(b"<") or word == b"VALUES"):
            label, words, has_left = part, 0, False
        elif is_label and (part in OTHER_THINGS or (_NEW_FIELD(gap) and not has_fields)):
            has_left = True
        elif part and part not in FILLERS and not word.startswith(b"</"):
            words += 1
        if (words or has_left) and not name.stem.has_chance_after:
            break
    return None


def _before(plain: Plain, name: Name) -> list[Value]:
    """The nearest value, if a word or a sign ties it to the name."""
    text, floor = plain.text, max(name.start - _REACH, 0)
    at = max(text.rfind(b"\n", floor, name.start), floor)
    found: list[Value] = []
    if not name.stem.has_chance_before or not _TIE.search(text, at, name.start + 1):
        return found
    if b"name" in text[at : name.start]:  # The field `value` may be on the line above.
        at = max(text.rfind(b"\n", floor, at), floor)
    at = next(_LINE_START.finditer(text, at)).end()
    while run := _RUN_START(text, at, name.start):
        if lead := lead_end(text, run.start()):
            at = lead
            continue
        value, at = value_at(plain, run.start()), run.end()
        between = text[value.end : name.start]
        if _is_credential(name, value, max(len(between.split()) - 3, 1)):
            at = value.end
            found = [value] if _is_tied(text, value, between) else []
    return found


def _is_tied(text: bytes, value: Value, between: bytes) -> bool:
    label = last_part(text[max(value.start - 16, 0) : value.start])
    is_close = len(between.split()) <= 7 and (b"\n" not in between or label == b"value")
    is_pointed_at = value.is_quoted or between.startswith((b" is ", b" as "))
    is_other = label in OTHER_THINGS or (is_id(value.text.lstrip(b"+-")) and not is_pointed_at)
    return is_close and not is_other and bool(_TIE.search(between))


def _is_credential(name: Name, value: Value, words: int) -> bool:
    if len(value.text) < _SHORTEST or b" " in value.text:
        return False
    if not words and name.kind is Kind.PASSWORD and looks_chosen(value.text):
        return True
    # Alone, "pass" is mostly a verb.
    next_to, near, _ = _LIMITS[Kind.SECRET if name.spelled.lower() == b"pass" else name.kind]
    return is_random(value.text, near + words / 2 if words else next_to)


def _is_stated(text: bytes, name: Name, value: Value) -> bool:
    """As in "the password is Welcome1"."""
    says_so = name.kind is Kind.PASSWORD and text.startswith(b" is ", name.end)
    follows = value.start - name.end <= len(b" is `") and len(value.text) >= 6
    return says_so and follows and b" " not in value.text and has_letters_and_digits(value.text)


def _is_stray_id(text: bytes, name: Name, value: Value, words: int) -> bool:
    """Commits and Sessions are mentioned everywhere, so the text must point at such a value."""
    if not is_id(value.text):
        return False
    if name.spelled == b"key" and b"-" in value.text:
        return text[name.start - 1 : name.start] not in (b"?", b"&")
    if _POINTS_AT(text[max(value.start - 16, 0) : value.start]):
        return False
    doubts = words > 0, len(value.text) <= 12, not value.is_quoted
    return sum(doubts) >= 2
