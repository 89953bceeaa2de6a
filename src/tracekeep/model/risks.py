"""The kinds of risky call."""

RECURSIVE_DELETE = "recursive_delete"
FORCED_PUSH = "forced_push"
HARD_RESET = "hard_reset"
DROPPED_TABLE = "dropped_table"
DOWNLOAD_TO_SHELL = "download_to_shell"
CREDENTIALS_READ = "credentials_read"

ALL = (
    RECURSIVE_DELETE,
    FORCED_PUSH,
    HARD_RESET,
    DROPPED_TABLE,
    DOWNLOAD_TO_SHELL,
    CREDENTIALS_READ,
)
