"""Names that tracekeep gives to what it writes into the ledger itself."""

# Cycles whose id begins so are never Sessions.
OWN_CYCLES = "tracekeep."
# The agent, and its one cycle, that holds the seals.
SEALS = "tracekeep.seals"


def published_cycles(runtime: str, native_id: str) -> str:
    """How the ids of a Session's published cycles begin. The Loop's position follows."""
    return f"tracekeep.published/{runtime}/{native_id}/"
