"""Judging what our own patterns match: the credentials that a shape or a place gives away."""

import re
from collections.abc import Iterator
from itertools import islice

from tracekeep.secrets.plain import Plain
from tracekeep.secrets.plausible import is_placeholder, is_random, may_be_password, may_be_token
from tracekeep.secrets.values import Value, value_at

# By the start of a program's name. The others take `-p` or `-P`.
_OPTIONS = {
    (b"curl", b"http"): re.compile(
        rb"""\s(?:-[a-zA-Z]{0,4}u|--(?:proxy-)?user|-a)[=\s]*["']?[^\s:"']+:"""
    ),
    (b"mysql", b"mariadb"): re.compile(rb"""[\s"']-p"""),
    (b"redis",): re.compile(rb"\s-a +"),
    (b"ldap",): re.compile(rb"\s-w +"),
    (b"smbclient", b"rpcclient"): re.compile(rb"""\s(?:-U|--user)[=\s]*["']?[^\s%]+%"""),
    (b"net", b"rabbitmqctl"): re.compile(rb"\A\s\S+ +(?![/*])"),
    (b"snmp-server",): re.compile(rb"\A\s"),
    (b"ssh-keygen",): re.compile(rb"\s-[NP] +"),
    (b"ACL",): re.compile(rb"\s>"),
    (b"mc",): re.compile(rb"\A(?: +\S+){3} +"),
    (b"zip", b"unzip"): re.compile(rb"\s-P *"),
    (b"",): re.compile(rb"\s-[pP] *"),
}
_ARGUMENTS = re.compile(rb"(?:\\\r?\n|\n(?=-\S)|[^\n|;]|(?<=\S)[|;](?=\S)){0,1000}+")
_USERINFO = re.compile(rb".(.{4,})@[A-Za-z0-9\[]").match
_DSN_USER = re.compile(
    rb"""(?:^|[\s"'`=(]|\d:|[^ -~])\+?[A-Za-z][\w-]*:(?!\d+:)(\S{4,})\Z"""
).search
_ECHO = re.compile(rb"""(?:echo(?: -n)?|printf ["']?%s\S*) +(?=\S+ *\Z)""").search
_IS_HEX = re.compile(rb"[0-9a-f]+").fullmatch
_LONGEST_BEFORE = 160
_IPV6 = re.compile(rb"[0-9a-f*]{1,4}:[0-9a-f*:]").match


def judged(plain: Plain, rule: str, start: int, end: int) -> Iterator[Value]:
    """The credentials that a match stands for. A rule that ends in `.at` matched only a place."""
    text = plain.text
    if rule == "url-password.at":
        # From the colon, so that a quote is a sign like any other.
        if (match := _USERINFO(value_at(plain, end - 1).text)) and _is_in_userinfo(match[1]):
            yield Value(end, match[1])
    elif rule == "dsn-password.at":
        before = text[max(start - _LONGEST_BEFORE, 0) : start].rpartition(b'":"')[2]
        if (match := _DSN_USER(before)) and _is_in_userinfo(match[1]):
            yield Value(start - len(match[1]), match[1])
    elif rule == "command-password.at":
        option = next(each for names, each in _OPTIONS.items() if text.startswith(names, start))
        # The first `-p` may be a port.
        arguments = _ARGUMENTS.match(text, end - 1)
        for match in islice(option.finditer(arguments[0] if arguments else b""), 2):
            yield from _password_at(plain, end - 1 + match.end())
    elif rule == "piped-password.at":
        if echo := _ECHO(text, max(start - _LONGEST_BEFORE, 0), start):
            yield from _password_at(plain, echo.end())
    elif rule == "pgpass-password.at":
        yield from (each for each in _password_at(plain, end) if not _IPV6(each.text))
    elif _is_real(rule, text[start:end]):
        yield Value(start, text[start:end])


def _is_real(rule: str, text: bytes) -> bool:
    if rule in ("url-password", "netrc-password", "aws-access-key-id"):
        return not is_placeholder(text)
    if rule == "url-token":
        return bool(_IS_HEX(text)) or may_be_token(text)
    return rule.startswith("private-key") or may_be_token(text)


def _is_in_userinfo(text: bytes) -> bool:
    return is_random(text, 0) or (not re.search(rb"/|%[sv]", text) and may_be_password(text))


def _password_at(plain: Plain, start: int) -> Iterator[Value]:
    value = value_at(plain, start)
    is_word = value.is_quoted or (value.text.isalpha() and plain.text[start - 1] == ord(":"))
    is_literal = is_word and not is_placeholder(value.text)
    if len(value.text) >= 6 and (
        is_literal or may_be_password(value.text) or is_random(value.text, 0)
    ):
        yield value
