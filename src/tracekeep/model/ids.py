"""How Loops, Items and model calls are numbered.

Each is numbered within its Session: `session_id * STRIDE + n`. Ids therefore survive an append,
workers need not agree on them, and a Session's rows lie together in timeline order.
"""

STRIDE = 100_000_000

# The runtime of decision cycles. The ledger numbers its own records, so its Records, Sources and
# Sessions have id ranges above the archive's: the first id of the range plus a record's sequence.
LEDGER = "ledger"
FIRST_LEDGER_RECORD = 10**12
FIRST_LEDGER_SESSION = 5 * 10**7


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


def is_ledger_session(session_id: int) -> bool:
    """Whether the Session is a decision cycle, whose Records are in the ledger."""
    return session_id >= FIRST_LEDGER_SESSION


def is_ledger_record(record_id: int) -> bool:
    return record_id > FIRST_LEDGER_RECORD


def cycle_key(agent_id: str, cycle_id: str) -> str:
    """The key, and the native id, of a decision cycle's Session."""
    return f"{agent_id}/{cycle_id}"
