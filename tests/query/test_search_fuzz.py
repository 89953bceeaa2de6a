"""Random queries: each is answered or refused with a reason, and operators mean what they say."""

from contextlib import suppress
from itertools import combinations

import pytest
from builders import Claude
from support.mutation import mutated_text, rounds

from tracekeep import InvalidInputError

WORDS = ("ant", "bee", "cat", "dog")
PIECES = [
    *WORDS,
    "OR",
    "NOT",
    "AND",
    "NEAR(",
    "parts:",
    "getUserName",
    "行",
    "ก",
    "́",
    "İ",
    "ß",
    "²",
    "\U0001d4b3",
    "😀",
    "\ue000",
    "\ue001",
    "\ud800",
    "\0",
    "\n",
    "\u200b",
    "\ufeff",
    '""',
    "(?i)",
    "(?<=",
    "{9999999999}",
    "\\K",
    "\\p{",
    *" " * 12,
    *'""**()[]{}^$:+-_,.\'\\%|?',
]


def test_no_query_crashes_a_search(synced):
    history = synced(
        Claude(1).turn("ant bee getUserName 行 İß² \U0001d4b3 😀", "cat's dog_(x)", "ls", "ก́")
    )
    for dice in rounds(1500):
        query = "".join(dice.choices(PIECES, k=dice.choice([1, 2, 3, 5, 8, 300])))
        query = mutated_text(dice, query) if dice.random() < 0.2 else query
        mode = dice.choice([{}, {}, {"substring": True}, {"regex": True}])
        with suppress(InvalidInputError):
            for hit in history.search(query, **mode).hits:
                assert all(0 <= start <= end <= len(hit.snippet) for start, end in hit.marks)


def test_a_query_that_would_take_all_memory_or_time_is_refused_at_once(synced):
    history = synced(Claude(1).turn("ab" * 32 + " (?R)", "ok"))
    for pattern in ("((a{1000}){1000}){1000}", "(" * 40 + "a" + ")+" * 40, "a{999999999}", "(?R)"):
        with pytest.raises(InvalidInputError, match=r"smaller counts|cannot call itself"):
            history.search(pattern, regex=True)
    for pattern in (
        r"[0-9a-f]{64}|\w{999}\w{999}",
        r"(\w\w){32} \(?R?",
        r"[(?R)]{4}",
        r"^.{0,9999999}R",
    ):
        assert history.search(pattern, regex=True).hits
    with pytest.raises(InvalidInputError, match="10,000 is the most"):
        history.search('"' + "the " * 3000 + '"')


def test_operators_select_what_sets_do(synced):
    texts = [" ".join(each) for size in (1, 2, 3, 4) for each in combinations(WORDS, size)]
    trace = Claude(1)
    for text in texts:
        trace.ask(text)
    history = synced(trace)
    for dice in rounds(200):
        groups = [dice.sample(WORDS, dice.randint(1, 2)) for _ in range(dice.randint(1, 3))]
        excluded = dice.sample(WORDS, dice.randint(0, 2))
        spell = lambda word: dice.choice([word, word.upper(), f'"{word}"', f"{word[:2]}*"])  # noqa: B023, E731
        parts = [" OR ".join(map(spell, group)) for group in groups]
        for word in excluded:
            parts.insert(dice.randint(1, len(parts)), f"NOT {spell(word)}")
        expected = {
            text
            for text in texts
            if all(set(group) & set(text.split()) for group in groups)
            and not set(excluded) & set(text.split())
        }
        assert {hit.snippet for hit in history.search(" ".join(parts), limit=0).hits} == expected
