"""Telling a credential from the code and the placeholders that stand where one could."""

import re

_PLACEHOLDER = re.compile(
    r"^[$%:]\w+%?$|^[<{\[(=]|^[*&+][a-z_.]+\W*$|^\W+$|\.\.\.|…|\*\*\*|xxxx|\$[{(]|example|placeholder|redacted"
    r"|your[_-]|changeme|^(?:password|passwd|pass|secret|token|pwd)$",
    re.IGNORECASE,
).search
# A call, a subscript, a path or a dotted name.
_CODE = re.compile(
    r"[A-Za-z_][\w.:]*[(\[<]|[.~]*/[a-z._-]+/|\w+://|[A-Za-z_]+\d{0,3}(?:\??\.[A-Za-z_]+\d{0,3})+\W*$"
).match
# Names as people write them: words, each perhaps with a number after it.
_WORDS = re.compile(
    r"_*(?:(?:[A-Z]{0,4}[a-z]++|[A-Z]++)\d{0,4}+(?:[_.:/-]++|(?=[A-Z\W])|$))++\W*$"
).match
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall
_PLAIN_WORD = re.compile(r"(?!(?:string|boolean|number|required|optional|undefined)$)[a-z]+$").match
_IDENTIFIER = re.compile(r"[A-Za-z_.:]+[\])}>?]*$").match


def _is_name(value: str) -> bool:
    # Random characters fall into parts that are shorter than words, or in one case longer.
    lengths = list(map(len, _PARTS(value)))
    return bool(_WORDS(value)) and sum(lengths) >= 3.5 * len(lengths) and max(lengths) <= 15


def _is_literal(value: str, before: bytes, after: bytes) -> bool:
    """People choose words as passwords, so only its place tells one from a variable."""
    if before.endswith((b'"', b"'")):
        return after in (before[-1:], b"\\")
    if before.endswith(b"=") and before.isupper():  # The environment's.
        return not _CODE(value)
    ends_line = after in (b"", b"\n", b"\r", b"\\")
    return before == b": " and ends_line and bool(_PLAIN_WORD(value))


def is_plausible(rule: str, value: str, before: bytes, after: bytes) -> bool:
    """Whether what one of our own rules matched may be a real credential."""
    if rule.startswith("private-key"):
        return True
    # Mostly beyond ASCII, it is prose: a translation of "password", say.
    if _PLACEHOLDER(value[:64]) or len(value.encode()) > 1.5 * len(value):
        return False
    if rule in ("url-password", "netrc-password"):
        return True
    if rule in ("assigned-password", "command-password"):
        return _is_literal(value, before, after) or not (
            _CODE(value) or (_IDENTIFIER(value) and _is_name(value))
        )
    return rule == "aws-access-key-id" or not (_CODE(value) or _is_name(value) or value.isdigit())
