"""A text's words, and its rough size in tokens, which is the same for every model."""

BYTES_A_TOKEN = 4
OPENING_LENGTH = 200


def estimated_tokens(text: str) -> int:
    """A token for every four ASCII characters, and one for each other character."""
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return (plain + 3) // BYTES_A_TOKEN + len(text) - plain


def first_words(text: str, length: int = OPENING_LENGTH) -> str:
    """On one line. Only the start of a long text is looked at."""
    return " ".join(text[: 4 * length].split())[:length]


def wordset(text: str) -> frozenset[str]:
    return frozenset(text.split())
