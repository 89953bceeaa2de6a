"""The cells under a column's name: in CSV, or in a drawn or aligned table."""

import re
from collections.abc import Iterator

from tracekeep.secrets.names import Name
from tracekeep.secrets.plain import LINE_NUMBER
from tracekeep.secrets.values import QUOTES, Value

_NUMBER = re.compile(LINE_NUMBER).match
_SEPARATORS = [
    re.compile(each)
    for each in (
        rb"(?:^|\s)(?:\||\xe2\x94[\x82\x83])(?=\s|$)",
        rb"\t",
        rb",",
        rb";",
        rb"\|",
        rb"  +",
        rb" +",
    )
]
_HEADING = re.compile(
    rb"""[\s"`*+]*+(?:[A-Za-z#][\w./-]*+(?: [\w()]++){0,3})?[\s"`*]*+"""
).fullmatch
_RULE = re.compile(rb"[^A-Za-z0-9]+").fullmatch
_ENDS_HEADING = re.compile(rb"""(?: [\w()]+){0,2}["`*]*(?:[,;|\t\r\n]| [ |\xe2A-Z\r\n])""").match
# In JSON, the last row goes on with the end of the string.
_ROW_END = re.compile(rb'",\s?"\w+":|"[}\]]+(?:,["{]|$)')
_WIDEST = 2000


def cells_under(text: bytes, name: Name) -> Iterator[Value]:
    if not _ENDS_HEADING(text, name.end):
        return
    start = text.rfind(b"\n", max(name.start - _WIDEST, 0), name.start) + 1
    end = text.find(b"\n", name.end, name.end + _WIDEST)
    if end < 0 or name.start - start > _WIDEST:
        return
    # In JSON, the first line begins with the string's quote.
    opening = max(text.rfind(b'":"', start, name.start), text.rfind(b': "', start, name.start))
    start = start if opening < 0 else opening + 3
    number = _NUMBER(text, start)
    start = number.end() if number else start
    for separator in _SEPARATORS:
        headings = separator.split(text[start:end].strip(b" \r"))
        if sum(map(bool, headings)) > 1 and all(map(_HEADING, headings)):
            # Single spaces make a header only in capitals, as `ps` prints it.
            if separator.pattern == b" +" and not text[start:end].isupper():
                return
            column = len(separator.findall(text[start : name.end].lstrip(b" ")))
            yield from _column(text, end + 1, separator, column, len(headings), bool(number))
            return


def _column(
    text: bytes, start: int, separator: re.Pattern[bytes], column: int, count: int, numbered: bool
) -> Iterator[Value]:
    while start < len(text):
        end = text.find(b"\n", start)
        end = len(text) if end < 0 else end
        number = _NUMBER(text, start) if numbered else None
        first = number.end() if number else start
        row = text[first:end]
        first += len(row) - len(row.lstrip(b" "))
        row, start = _ROW_END.split(row, 1)[0].strip(b" \r"), end + 1
        if _RULE(row):
            continue
        cuts = [(0, 0), *(each.span() for each in separator.finditer(row)), (len(row), len(row))]
        if len(cuts) <= count:
            return
        # More cells than headings may mean that this one holds the separator.
        left, right = cuts[column][1], cuts[column + 1][0]
        whole = cuts[column - count][0]
        right = right if b" " in row[left:whole].strip() else whole
        cell = row[left:right].strip()
        left = row.find(cell, left)
        is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in QUOTES
        yield Value(first + left + is_quoted, cell[1:-1] if is_quoted else cell, is_quoted)
