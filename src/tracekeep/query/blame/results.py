"""What blame answers."""

from msgspec import Struct

STRONG = "strong"
LIKELY = "likely"


class LineRun(Struct):
    """Consecutive lines with one answer. Where that is unknown, `session` is None."""

    file: str
    # From 1, and both included.
    first: int
    last: int
    # The commit that wrote them. None if they are not committed.
    commit: str | None
    # A native id. For a subagent's edit it is that of the Session that launched it.
    session: str | None = None
    short_id: str | None = None
    subagent: str | None = None
    runtime: str | None = None
    model: str | None = None
    provider: str | None = None
    occurred_at: int | None = None
    # The call that made the edit.
    item_id: int | None = None
    # The start of each text. Its Item has all of it.
    request: str | None = None
    request_item_id: int | None = None
    # The person's latest message between the request and the edit.
    steering: str | None = None
    steering_item_id: int | None = None
    explanation: str | None = None
    explanation_item_id: int | None = None
    rule: str = "unknown"
    strength: str | None = None

    @property
    def lines(self) -> int:
        return self.last - self.first + 1


class Contribution(Struct):
    """What one Session did, with its subagents."""

    session: str
    short_id: str
    runtime: str
    title: str | None
    lines: int = 0
    lines_removed: int = 0
    # Those that it was seen to make.
    commits: list[str] = []
    # That of its best evidence.
    rule: str = ""
    strength: str = LIKELY
    models: list[str] = []
    requests: list[str] = []
    # The edits, the commits and their requests.
    item_ids: list[int] = []
    # Of the whole Session. None unless all its calls have a price.
    cost_usd: float | None = None


class BlamedCommit(Struct):
    commit: str
    subject: str
    lines: int
    traced: int
    # Native ids, the best first.
    sessions: list[str]


class Blame(Struct):
    # The file, the commit or the range.
    target: str
    # The commit in which `runs` count their lines. None if they count in a changed working file.
    revision: str | None
    # Those asked about or added, and those of them that lead to a Session.
    lines: int
    traced: int
    # The best first.
    sessions: list[Contribution]
    runs: list[LineRun]
    commits: list[BlamedCommit] = []
    # Why the answer may lack something.
    notes: list[str] = []

    @property
    def share(self) -> float:
        return self.traced / self.lines if self.lines else 0.0
