"""A rough size of text in tokens, the same for every model."""

BYTES_A_TOKEN = 4


def estimated_tokens(text: str) -> int:
    """A token for every four ASCII characters, and one for each other character."""
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return (plain + 3) // BYTES_A_TOKEN + len(text) - plain
