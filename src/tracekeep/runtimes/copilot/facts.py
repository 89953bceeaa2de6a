"""What Copilot CLI's events and its store say of a Session as a whole."""

import msgspec

from tracekeep.model.facts import BRANCH, COMMIT, PULL_REQUEST, REMOTE, REPOSITORY, TITLE
from tracekeep.runtimes.copilot.lines import Data, Row
from tracekeep.runtimes.timeline import Timeline


def state_git(timeline: Timeline, data: Data) -> None:
    git = msgspec.convert(data.context, Data) if isinstance(data.context, dict) else data
    timeline.state(REPOSITORY, git.git_root)
    timeline.state(BRANCH, git.branch)
    timeline.state(COMMIT, git.head_commit)
    if git.repository and isinstance(git.repository, str):
        timeline.state(REMOTE, f"https://{git.repository_host or 'github.com'}/{git.repository}")


def state_row(timeline: Timeline, table: str, row: Row) -> None:
    """The other tables repeat the events."""
    with timeline.using(step=0):
        if table == "sessions":
            timeline.header.working_directory = row.cwd or timeline.header.working_directory
            timeline.state(TITLE, row.summary)
            timeline.state(BRANCH, row.branch)
        elif table == "session_refs" and row.ref_type == "pr":
            timeline.state(PULL_REQUEST, row.ref_value)
