"""Tells counts that cannot be true, because the text that they stand for is too long."""

# Prose and code have two to five characters to a token. Some runtimes write the count that a
# response began with, which is a token or a few, and never the one that it ended with.
_MOST_CHARACTERS_A_TOKEN = 8


def is_undercount(output_tokens: int, characters: int) -> bool:
    """Whether a response that shows so many characters must have had more tokens."""
    return characters > output_tokens * _MOST_CHARACTERS_A_TOKEN


def characters_in(arguments: object) -> int:
    """At least how many characters a model wrote for a call's arguments."""
    total, waiting = 0, [arguments]
    for value in waiting:
        if isinstance(value, str):
            total += len(value)
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
    return total
