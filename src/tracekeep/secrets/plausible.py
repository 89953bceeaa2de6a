"""Telling a credential from the code, placeholders and prose that stand where one could."""

import re

from tracekeep.secrets.randomness import randomness

_PLACEHOLDER = re.compile(
    rb"^[$%:]\w+%?$|^[<{\[(=]|^[*&+][a-z_.]+\W*$|^[^\w\x80-\xff]+$|\.\.\.|\xe2\x80\xa6|\*\*\*|xxxx"
    rb"|[$#]\{|\$\(|^[a-z_]{3,}(?:\|[a-z_]{3,}[\w:,]*){2,}$|example|placeholder|redacted|your[_-]"
    rb"|^\$\d+\.\d\d|^\d\.[\d.]+$|changeme|^(?:password|passwd|pass|secret|token|pwd)$",
    re.IGNORECASE,
).search
# A call, a subscript, a path or a dotted name.
_CODE = re.compile(
    rb"\$?[A-Za-z_][\w.:]*[(\[<]|[.~]*/[a-z._-]+/|\w+://|[a-z]{3,}\.[a-z]{3,}\.(?!\d)\w+\W*$"
    rb"|[A-Za-z_]+\d{0,3}(?:\??\.[A-Za-z_]+\d{0,3})+\W*$"
    rb"|[a-z]{2,}(?:\.[a-z]{3,})+/[A-Za-z]+$|\$[A-Za-z_][\w:]*->[{$]?[a-z_]{3}|[\w.]*[a-z]{4}Key$"
).match
# Names with operators before or between them.
_EXPRESSION = re.compile(
    rb"(?:[!*&$@]+|[A-Za-z_]\w*+(?:\.|->|::|\?|\|\|))(?:[A-Za-z_]++(?:\.|->|::|[?!]\.|\|\|)?)++"
    rb"(?:[(\[].*|\W*)$"
).match
# What neither code nor a placeholder has, and half of all short random passwords do.
_UNLIKE_CODE = re.compile(
    rb"[)\]}][A-Za-z0-9]|[A-Za-z0-9][~^#$@!?%`]+[A-Za-z0-9]|[(\[]\w*[~^#`]"
).search
# Never a credential, however random.
_OTHER = re.compile(
    rb"""a-z\] | a-zA-Z | A-Z\] | 0-9\] | \(\?(?:[:=!]|<!)[.\\] | \\[|(]\w*\\[|(]  # A pattern.
    | \\[sdw][*+].*(?:\\[sdw.]|[|$]$) | ^\W{0,2}\^\(?\\[sdw] | \(\?:[A-Z][a-z]{2} | \(\?P<\w+>
    | (?:[A-Z]{3,}|[a-z]{3,})\|(?:[A-Z]{3,}|[a-z]{3,})[|_] | ^m?/\^.*\$/\W*$
    | \\x\w\w.*\\x | %[sdv][\W_]{1,3}%[sdv]                                     # Escapes, a format.
    | \$\{(?:\w[a-z_.]{2}|[A-Z_]{3})[\w.]*+(?:[-}:\[/%\#(]|$)
    | \.[a-z]{4,}\(\)\. | ^[a-z_]{3,}!\([!a-z_] | ^--[a-z-]+$                    # Code.
    | ^[$@&*!]?[A-Za-z_]\w+(?:[?!]?\.\w+|->\w+)*+(?:\?\.)?(?:\[\w*\]|\(\w*\))(?:\??\.\w+)*\W?$
    | ^\$[A-Za-z_][\w:]+->[{$]?[a-z_]{3} | ^[\w.]*[a-z]{4}Key$
    | ^\W?`[\w.=#-]+`_?\W?$ | ^:[a-z]{2,}:` | ^[A-Za-z]+'[a-z]{1,2}$            # Prose.
    | ^[A-Z]{3,}\d*(?:[-_][A-Z]{3,}\d*|-\d+)+$                                  # An algorithm.
    | ^(?:\w+\.)?[A-Z]+(?:_[A-Z]+){2,}$ | ^\#(?i:[0-9a-f]{6})$                     # A constant.
    | ^(?i:sha\d+|h1|md5)[:-] | \d{4}-\d\d-\d\d[T_]\d\d                         # A digest, a time.
    | ^[-+]?[\d.:_]+$ | ^-?0x[\w.+-]{,20}$ | ^\W{0,2}\$\d+(?:\.\d+)?/                    # A number.
    | ^\w+:// | ^[.~]{0,2}(?:/[a-z_.-]{3,}){2} | ^[\w.+-]+@[a-z-]+\.[a-z]{2,}$  # An address.
    | ^[\w./@-]+\.(?:[jt]sx?|jsonl?|py|go|rs|md|txt|css|html|png|log|pem|ya?ml|com|org|net)\b""",
    re.VERBOSE,
).search
# What a token often is instead: a coin's address, a pair of them, or a package's versions.
_PUBLIC = re.compile(rb"0x[0-9a-fA-F]{40}|\d*[A-Z]{3,}[-/]USD[CT]?|[~^>]=?\d+\.\d+\.\d.*").fullmatch
# What commits, Sessions, requests and machines are called by.
_ID = re.compile(
    rb"[0-9a-f]{7,12}|[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]+\.\.+[0-9a-f]+|[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}"
    rb"|(?:msg|req|resp|call|toolu)_\w+|[a-z]{3,}[/-][\w/.-]+"
).fullmatch
# Names as people write them: words, each perhaps with a number after it.
_WORDS = re.compile(
    rb"_*(?:(?:[A-Z]{0,4}[a-z]++|[A-Z]++)\d{0,4}+(?:[_.:/-]++|(?=[A-Z\W])|$))++\W*$"
).match
_PARTS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall
_IDENTIFIER = re.compile(rb"[A-Za-z_.:]+[\])}>?]*$").match
# A word with a number or a sign, as people make passwords.
_CHOSEN = re.compile(
    rb"(?!(?i:pass\w*\d$|token|secret\d$|sha|base|utf|argon|pbkdf|u?int|float|oauth|test[A-Z]))"
    rb"[A-Za-z][A-Za-z@$0-9]{2,15}(?:[!@#$%&*_]?\d{2,}[!@#$%&*?]*|\d[a-z]*[!@#$%&*]+\d*|(?<=\d[a-z]{2})[a-z]*\d*)"
).fullmatch
_MIXED = re.compile(rb"(?!(?i:sha|base|utf|argon|pbkdf|aes|rsa|md5))[A-Za-z]\S*\d").match
_DIGIT_OR_CAPITAL, _SIGNS = re.compile(rb"(?<!\\)[0-9A-Z]").search, re.compile(rb"\W").findall
# How many bits it takes to outweigh the look of code or of a placeholder.
_DOUBT = 10
_LONGEST_JUDGED = 128


def is_random(value: bytes, bits: float) -> bool:
    """Whether it looks random by so many bits, or by more if it could also be code."""
    spare = randomness(value := value[:_LONGEST_JUDGED]) - bits
    if spare < 0 or _OTHER(value) or _PUBLIC(value) or _is_punctuation(value):
        return False
    is_sure = spare >= _DOUBT or bool(_UNLIKE_CODE(value))
    return is_sure or (may_be_password(value) and not _is_name(value, 2.5))


def is_id(value: bytes) -> bool:
    return bool(_ID(value[:_LONGEST_JUDGED]))


def looks_chosen(value: bytes) -> bool:
    return (
        len(value) >= 7 and bool(_CHOSEN(value)) and not (is_placeholder(value) or _PUBLIC(value))
    )


def has_letters_and_digits(value: bytes) -> bool:
    """Few words of a sentence have both, other than the names of algorithms."""
    return bool(_MIXED(value)) and not (is_placeholder(value) or _OTHER(value))


def is_placeholder(value: bytes) -> bool:
    # Mostly beyond ASCII, it is prose: a translation of "password", say.
    is_prose = len(value) > 1.5 * len(value.decode(errors="replace"))
    return is_prose or bool(_PLACEHOLDER(value[:64]))


def is_code(value: bytes) -> bool:
    return bool(_CODE(value[:_LONGEST_JUDGED]))


def may_be_password(value: bytes) -> bool:
    """Whether it is more than a variable's name or an expression."""
    is_variable = _IDENTIFIER(value) and _is_name(value)
    is_expression = _EXPRESSION(value[:_LONGEST_JUDGED]) and randomness(value) < 0
    return not (is_placeholder(value) or is_code(value) or is_variable or is_expression)


def may_be_token(value: bytes) -> bool:
    return may_be_password(value) and not (_is_name(value) or value.isdigit() or _PUBLIC(value))


def _is_punctuation(value: bytes) -> bool:
    """As a regular expression is: many signs, and no digit or capital that is not an escape."""
    return not _DIGIT_OR_CAPITAL(value) and len(_SIGNS(value)) > 0.4 * len(value)


def _is_name(value: bytes, shortest: float = 3.5) -> bool:
    # Random characters fall into parts that are shorter than words, or in one case longer.
    lengths = list(map(len, _PARTS(value)))
    return bool(_WORDS(value)) and sum(lengths) >= shortest * len(lengths) and max(lengths) <= 15
