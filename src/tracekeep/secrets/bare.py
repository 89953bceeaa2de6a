"""A value that stands alone, while its name is in the command or question that led to it."""

import json
import re

from tracekeep.secrets.between import OTHER_THINGS, last_part
from tracekeep.secrets.names import Kind, all_names
from tracekeep.secrets.plain import LINE_NUMBER, Plain
from tracekeep.secrets.plausible import is_id, is_random

CONTEXT_BYTES = 300
# A runtime may put a few lines of its own before a program's output.
_LONGEST_OUTPUT = 600

_LAST_LINE = re.compile(rb"(?:\A|\n)%b?[ ]*+([!-~]{8,256}+)\s*\Z" % LINE_NUMBER).search
# The arguments in which tools take what to type or write.
_TYPED = re.compile(
    rb'"(?:text|value|content|contents|chars|input|data|new_?[sS]tring)": ?'
    rb'"((?:[^\s"\\]|\\\S){8,256}+)"'
).findall
_LEAST_BITS = {Kind.PASSWORD: 0, Kind.SECRET: 6, Kind.VAGUE: 14}
# How near to the end of its command a name must be, to say that an id is a credential.
_AT_THE_END = 16


def values_in(text: bytes, arguments: bytes) -> list[bytes]:
    """What looks random, and is a short text's last line or all that a call types or writes."""
    values = [
        json.loads(b'"%b"' % each).strip().encode(errors="replace") for each in _TYPED(arguments)
    ]
    if len(text) <= _LONGEST_OUTPUT and (line := _LAST_LINE(text)):
        values.append(line[1])
    return [value for value in values if len(value) >= 8 and is_random(value, 0)]


def with_its_name(value: bytes, context: bytes) -> str | None:
    """A line in which the rules find the value, if the context names a credential."""
    text = Plain(context).text.replace(value, b"")
    for name in reversed(list(all_names(text))):
        if last_part(name.suffix) in OTHER_THINGS:
            continue
        is_last = len(text.rstrip()) - name.end <= _AT_THE_END
        if is_random(value, _LEAST_BITS[name.kind]) and (is_last or not is_id(value)):
            label = "password" if name.kind is Kind.PASSWORD else "secret"
            return f"{label}: {value.decode(errors='replace')}"
    return None
