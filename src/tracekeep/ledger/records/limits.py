"""Every limit on size and nesting. Input past one is refused, never cut."""

MIB = 1024 * 1024

RECORD_BYTES = MIB
NESTING = 100
CONTENT_BYTES = 64 * MIB
LINKS = 32

REQUEST_BYTES = 8 * MIB
BATCH_RECORDS = 50
BATCH_CONTENT = 500
DRY_RUN_RECORDS = 10_000
PAGE_RECORDS = 500
PAGE_CONTENT_KEYS = 1000
PAGE_LEAVES = 10_000

# The longest line of a proof holds the largest content, each byte escaped as six.
PROOF_LINE_BYTES = 6 * CONTENT_BYTES + MIB
