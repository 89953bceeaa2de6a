"""Secrets that were seen once, found again wherever they stand and however they are spelled."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from html.entities import codepoint2name
from itertools import chain, pairwise
from os.path import commonprefix
from typing import NamedTuple

from tracekeep.secrets.detection import MARK, Finding, find
from tracekeep.secrets.found import COLOURS, SHORTEST_UNIQUE, FoundValue, is_distinctive
from tracekeep.secrets.masking import mask
from tracekeep.secrets.spellings import bare, in_base64

Span = tuple[int, int]

# What shells, JSON, Markdown and terminals put into a value.
_NOISE_CHARACTERS = "\\'\"\r\n"
_NOISE = rf"(?:{COLOURS.pattern}|[\\'\"\r\n])*+"
_RUNS = re.compile(r"[A-Za-z0-9]+").findall
_LONGEST_RESPELLED = 200
_SHORTEST_CUT = 5
# With more anchors than this, one pass over a text is quicker than looking for each.
_FEW = 64
_GRAM, _MOST_RUNS = 4, 3
# A long text with many secrets is read in windows. They overlap by more than any spelling takes.
_WINDOW, _OVERLAP = 8192, 4096
# What may stand before a short value: no letter or digit, but for those of an escape, an option
# or a colour. Chinese and Japanese put no space around a word, so only ASCII counts.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u....)|(?<=%..)|(?<=-[a-z])|(?<=[\d\[]m))"


class _Form(NamedTuple):
    # Letters and digits, in lower case, that a text must have to hold it.
    anchor: bytes
    rule: str
    # Given a text and how often it has the anchor.
    spans: Callable[[str, int], Iterable[Span]]
    # The value's shorter runs of letters and digits, which the text must have too.
    other_runs: Sequence[bytes] = ()


class KnownSecrets:
    def __init__(self, found_values: Iterable[FoundValue] = ()) -> None:
        self.found_values = frozenset(found_values)
        # Each value has one mark. A vendor's pattern says more than a name beside the value.
        ordered = sorted(self.found_values, key=lambda s: (s.rule.startswith("assigned"), s.rule))
        self._rules = {each.value: each.rule for each in reversed(ordered)}
        self._forms: list[_Form] = []
        # The first characters of each random value, which a text may be cut after.
        self._starts: dict[str, list[str]] = defaultdict(list)
        for value, lead in dict.fromkeys((each.value, each.lead) for each in ordered):
            self._add(value, lead, self._rules[value])

    def __bool__(self) -> bool:
        return bool(self.found_values)

    def _add(self, value: str, lead: str | None, rule: str) -> None:
        runs = _RUNS(COLOURS.sub("", value)) or [""]
        *others, anchor = sorted((run.lower().encode() for run in runs), key=len)
        head, tail = _random_start(value), _random_start(value[::-1])[::-1]
        whole = _Value(value, lead, any_case=bool(head))
        self._forms.append(_Form(anchor, rule, whole.spans, others[-_MOST_RUNS:]))
        if lead is not None or len(value) < SHORTEST_UNIQUE:
            return
        pieces = [(value, piece) for piece in (head, tail) if piece]
        if len(value) <= _LONGEST_RESPELLED:
            encoded = map(bytes.decode, in_base64(value.encode(errors="replace")))
            pieces += [(each, each) for each in encoded]
        self._forms += [
            _Form(_bare(piece), rule, partial(_around, form, piece)) for form, piece in pieces
        ]
        if head:
            self._starts[value[:_SHORTEST_CUT]].append(value)

    def find(self, text: str) -> list[Finding]:
        """Where these secrets are, in order and not overlapping."""
        return _merged(found, []) if (found := self._find(text)) else []

    def find_any(self, text: str) -> list[Finding]:
        """The same, and what the rules find: for a text that was not searched before."""
        return _merged(self._find(text), find(text))

    def mask_name(self, name: str) -> str:
        """A shell cuts a pasted secret into the names of programs, so a piece counts too."""
        return _masked_name(self, name)

    def _mask_name(self, name: str) -> str:
        if self and name in self._all and is_distinctive(name):
            return MARK.format(min(rule for value, rule in self._rules.items() if name in value))
        return mask(name, self.find_any)

    def may_be_in(self, text: str) -> bool:
        """A quick look, also at JSON that was not decoded."""
        return bool(self._forms and self._candidates(_bare(text)))

    @cached_property
    def _all(self) -> str:
        return "\0".join(self._rules)

    def _find(self, text: str) -> list[Finding]:
        if not self._forms:
            return []
        forms = self._candidates(view := _bare(text))
        if len(forms) > _FEW and len(text) > _WINDOW + self._overlap:
            found = list(self._in_windows(text))
        else:
            found = _findings(forms, text, view)
        return found + self._cut_short(text)

    def _in_windows(self, text: str) -> Iterator[Finding]:
        """So that a table of thousands of secrets is not read once for each of them."""
        for offset in range(0, len(text), _WINDOW):
            window = text[offset : offset + _WINDOW + self._overlap]
            view = _bare(window)
            for rule, start, end in _findings(self._candidates(view), window, view):
                # A cut is no word's edge. What touches one is whole in another window.
                if 0 < offset + start == offset or len(text) > offset + end == offset + len(window):
                    continue
                yield Finding(rule, offset + start, offset + end)

    @cached_property
    def _overlap(self) -> int:
        return _OVERLAP + max(map(len, self._rules))

    def _cut_short(self, text: str) -> list[Finding]:
        """The first few characters of a random value, where the text ends with them."""
        found = []
        end = text[-2 * SHORTEST_UNIQUE :].rstrip('".… ')
        for start in self._start_pattern.finditer(end):
            piece, at = (
                end[start.start() :],
                max(len(text) - 2 * SHORTEST_UNIQUE, 0) + start.start(),
            )
            for value in self._starts[piece[:_SHORTEST_CUT]]:
                if value.startswith(piece) and not (piece.isalpha() and piece.islower()):
                    found.append(Finding(self._rules[value], at, at + len(piece)))
        return found

    @cached_property
    def _start_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self._starts)) or "(?!)")

    def _candidates(self, view: bytes) -> list[_Form]:
        forms = self._forms
        if len(forms) > _FEW:
            by_gram, short = self._by_gram
            grams = by_gram.keys() & _grams(view)
            forms = [*short, *(form for gram in grams for form in by_gram[gram])]
        return [
            form
            for form in forms
            if form.anchor in view and all(run in view for run in form.other_runs)
        ]

    @cached_property
    def _by_gram(self) -> tuple[dict[int, list[_Form]], list[_Form]]:
        """The forms by their anchors' last four bytes, and those whose anchors are shorter."""
        by_gram, short = defaultdict[int, list[_Form]](list), list[_Form]()
        for form in self._forms:
            gram = next(_grams(form.anchor[-_GRAM:]), None)
            (short if gram is None else by_gram[gram]).append(form)
        return by_gram, short


def _grams(data: bytes) -> Iterator[int]:
    """Every four bytes in a row, as a number."""
    views = (memoryview(data)[start:] for start in range(_GRAM))
    return chain.from_iterable(each[: len(each) // _GRAM * _GRAM].cast("I") for each in views)


def _findings(forms: list[_Form], text: str, view: bytes) -> list[Finding]:
    return [
        Finding(form.rule, *span)
        for form in forms
        for span in form.spans(text, view.count(form.anchor))
    ]


NOTHING = KnownSecrets()
_masked_name = lru_cache(1 << 14)(KnownSecrets._mask_name)


class _Value:
    def __init__(self, value: str, lead: str | None, *, any_case: bool) -> None:
        self._value, self._lead, self._any_case = value, lead, any_case

    def spans(self, text: str, anchors: int) -> list[Span]:
        value = self._value
        is_plain = self._lead is None and len(value) >= SHORTEST_UNIQUE
        found = [(at, at + len(value)) for at in _places(text, value)] if is_plain else []
        if len(found) < anchors and len(value) <= _LONGEST_RESPELLED:
            found += [match.span(1) for match in self._pattern.finditer(text) if match[1]]
        return found

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        value = self._value
        spelled = _NOISE.join(map(_spellings, COLOURS.sub("", value)))
        pattern = f"({re.escape(value)}|{spelled})"
        if self._lead:
            pattern = rf"{re.escape(self._lead)}(?:[\W_]|(?<=\\)[nrt]){{0,200}}?{pattern}"
        elif len(value) < SHORTEST_UNIQUE or self._lead is not None:
            pattern = rf"{_WORD_START}{pattern}(?![A-Za-z0-9])"
        return re.compile(pattern, re.IGNORECASE if self._any_case else 0)


def _spellings(character: str) -> str:
    """As JSON, URLs and HTML write it, and as runtimes do in the name of a project's folder."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    code = ord(character)
    forms = [
        r"\\+".join(f"u{unit}" for unit in units),
        "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="replace")),
        f"&(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, '#')});",
        re.escape(character),
        "[-+]" if character == " " else "-",
    ]
    # Where it is noise, it may have been read as that, or dropped by a shell.
    return f"(?i:{'|'.join(forms)}){'?' if character in _NOISE_CHARACTERS else ''}"


def _random_start(value: str) -> str:
    """Its shortest start that no other text has by chance. Empty if it is made of words."""
    kinds = [
        (at, each.isdigit(), each.isupper())
        for at, each in enumerate(value[:_LONGEST_RESPELLED])
        if each.isalnum()
    ]
    changes = [this[0] for last, this in pairwise(kinds) if last[1:] != this[1:]]
    if len(changes) < max(3, len(kinds) / 4):
        return ""
    return value[: max(changes[2] + 1, SHORTEST_UNIQUE)]


def _around(value: str, piece: str, text: str, _anchors: int) -> Iterator[Span]:
    """As much of the value as stands around a piece of it. Runtimes and tools cut texts."""
    before, _, after = value.partition(piece)
    for start in _places(text, piece):
        end = start + len(piece)
        preceding = text[max(start - len(before), 0) : start]
        yield (
            start - len(commonprefix([preceding[::-1], before[::-1]])),  # noqa: RUF071
            end + len(commonprefix([text[end : end + len(after)], after])),  # noqa: RUF071
        )


def _places(text: str, part: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))


def _bare(text: str) -> bytes:
    is_coloured = "\x1b" in text or "\\u001b" in text
    return bare((COLOURS.sub("", text) if is_coloured else text).encode(errors="replace"))


def _merged(known: list[Finding], others: list[Finding]) -> list[Finding]:
    """Those that overlap are one, under the mark of the first and longest known secret."""
    merged: list[Finding] = []
    named = set(known)
    is_named = False
    for each in sorted([*named, *others], key=lambda each: (each.start, -each.end, each.rule)):
        if merged and each.start < merged[-1].end:
            last = merged.pop()
            rule = each.rule if each in named and not is_named else last.rule
            merged.append(Finding(rule, last.start, max(last.end, each.end)))
            is_named |= each in named
        else:
            merged.append(each)
            is_named = each in named
    return merged
