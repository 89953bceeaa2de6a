"""The first words of a text, by which a person recognises it."""

OPENING_LENGTH = 200


def first_words(text: str, length: int = OPENING_LENGTH) -> str:
    """On one line. Only the start of a long text is looked at."""
    return " ".join(text[: 4 * length].split())[:length]
