"""Weak credentials. People choose words, so only its place tells one from a variable."""

import re

from tracekeep.secrets.names import Kind, Name
from tracekeep.secrets.plausible import (
    is_code,
    is_placeholder,
    is_random,
    looks_chosen,
    may_be_password,
    may_be_token,
)
from tracekeep.secrets.values import QUOTES, Value

_ASSIGNS = re.compile(rb"""["' \]]*(?::=|=>|\??=|:)[ \t]*""").fullmatch
_SEPARATES = re.compile(rb"""[,;&\\"'`]""").split
_IS_WORDS = re.compile(rb"[A-Za-z_]+").fullmatch
_ENDS_LINE = re.compile(rb"""[\n\r\\"]|$""").match
_IS_TYPE = re.compile(rb"(?i:boolean|number|required|optional|undefined|\w*str(?:ing)?)").fullmatch
# `pass` and `pwd` are also other words, unless they end a name such as `db_pass`.
_SAYS_PASSWORD = re.compile(rb"(?i:[_.-]p(?:ass|wd?)$)|^(?!.*(?i:pass|pwd?|psk)$)").search


def is_assigned(text: bytes, name: Name, label: bytes, gap: bytes, value: Value) -> bool:
    """Whether the gap gives a literal to the label, which is the name or a word such as `value`."""
    is_password = name.kind is Kind.PASSWORD and bool(_SAYS_PASSWORD(name.spelled))
    is_option = label.startswith(b"--") and not gap.strip(b" \t\n\"',")
    is_clause = is_password and label.isupper() and gap == b" " and value.is_quoted
    if name.kind is Kind.VAGUE or name.suffix or not (is_option or is_clause or _ASSIGNS(gap)):
        return False
    in_environment = label.isupper() and gap.rstrip() == b"="
    head = (
        value.text
        if value.is_quoted or in_environment
        else _SEPARATES(value.text.lstrip(QUOTES), 1)[0]
    )
    if in_environment and text[value.start - 1] == ord("`"):  # The shell runs it.
        return False
    is_one_word = len(value.text) >= 6 and b" " not in value.text
    if is_one_word and is_random(value.text, -5 if is_password else 1):
        return True
    if len(head) < (4 if in_environment and is_password else 6) or is_placeholder(head):
        return False
    if b" " in head:
        first = head.partition(b" ")[0]
        is_phrase = in_environment or (len(first) >= 6 and may_be_password(first))
        return is_phrase and (is_password or is_option or label == b"value")
    if is_password or is_option or label == b"value" or (in_environment and b"SECRET" in label):
        if value.is_quoted or in_environment:
            return value.is_quoted or not is_code(head)
        return may_be_password(head) or _is_setting(text, label, gap, value)
    if name.kind is Kind.PASSWORD:
        return value.is_quoted and text[value.end] != ord("`") and may_be_password(head)
    return looks_chosen(head) or (len(head) >= 12 and may_be_token(head))


def _is_setting(text: bytes, label: bytes, gap: bytes, value: Value) -> bool:
    """Whether what could be a variable stands where programs seldom put one."""
    word = value.text
    if not _IS_WORDS(word) or _IS_TYPE(word) or word.isupper():
        return False
    if label.startswith(b"--"):
        return text.startswith(b"=", value.start - 1)
    is_plain = word.isalpha() and word.islower() and b"pass" not in word
    is_spaced_so = gap.endswith(b": ") or gap == b"="
    return (is_plain or label.isupper()) and is_spaced_so and bool(_ENDS_LINE(text, value.end))
