"""How Loops, Items and model calls are numbered.

Each is numbered within its Session: `session_id * STRIDE + n`. Ids therefore survive an append,
workers need not agree on them, and a Session's rows lie together in timeline order.
"""

STRIDE = 100_000_000


def id_range(session_id: int) -> tuple[int, int]:
    """The first and last id that the Session's rows can have."""
    return session_id * STRIDE, (session_id + 1) * STRIDE - 1


def native_id_of(key: str) -> str:
    """A Session's key is its native id, and after `@` the scope in which that is unique."""
    return key.partition("@")[0]


def record_name(given: int | str) -> int | str:
    """A Record's number, also from text such as `#412`, or else the id of a ledger record."""
    if isinstance(given, int):
        return given
    text = given.strip()
    digits = text.removeprefix("#")
    # No number is printed with a leading zero, and the start of a ledger id may be all digits.
    is_number = digits.isdecimal() and len(digits) < 19 and str(int(digits)) == digits
    return int(digits) if is_number else text


# The ledger numbers its records by itself, so its Records, Sources and Sessions have ranges of
# their own above the archive's.
FIRST_LEDGER_RECORD = 10**12
FIRST_LEDGER_SESSION = 5 * 10**7
