"""What lines say of the Session as a whole: its names, its folder and its place in git."""

import re

from msgspec import Struct

from tracekeep.model import facts
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.claude.lines import Line, Worktree
from tracekeep.runtimes.timeline import Timeline, remember

_SUMMARIES_REMEMBERED = 100
_WORKTREES = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\]")
_LATEST_COMMIT = re.compile(r"^Recent commits:\n([0-9a-f]{7,64}) ", re.M).search


class SessionFacts(Struct):
    # A summary is often another Session's. It waits here for the entry that it names:
    # uuid -> (text, record id).
    summaries: dict[str, tuple[str, int]] = {}
    has_ai_title: bool = False
    # The runtime writes its worktree again and again, when the branch may have moved on.
    worktree: str | None = None

    def read(self, timeline: Timeline, line: Line) -> bool:
        """Return whether the line is of a kind that states a fact."""
        kind = line.type
        if kind == "ai-title":
            self.has_ai_title = True
            timeline.state(facts.TITLE, line.ai_title)
        elif kind == "permission-mode":
            timeline.state(facts.PERMISSION_MODE, line.permission_mode)
        elif kind == "custom-title":
            timeline.state(facts.NAME, line.custom_title or "")
        elif kind == "pr-link":
            timeline.state(facts.PULL_REQUEST, line.pr_url)
        elif kind == "summary":
            self._summary(timeline, line)
        elif kind == "relocated":
            header = timeline.header
            header.working_directory = line.relocated_cwd or header.working_directory
        elif kind == "worktree-state":
            self._worktree(timeline, line.worktree_session or Worktree())
        else:
            return False
        return True

    def _summary(self, timeline: Timeline, line: Line) -> None:
        if not isinstance(line.summary, str):
            return
        leaf = line.leaf_uuid or ""
        remember(self.summaries, leaf, (line.summary, timeline.record_id), _SUMMARIES_REMEMBERED)
        if not leaf or leaf in timeline.entries:
            self.take_summary(timeline, leaf)

    def take_summary(self, timeline: Timeline, uuid: str) -> None:
        summary, record_id = self.summaries.pop(uuid)
        if not self.has_ai_title:
            with timeline.using(record_id=record_id):
                timeline.state(facts.TITLE, summary)

    def _worktree(self, timeline: Timeline, worktree: Worktree) -> None:
        if worktree.worktree_path == self.worktree:
            return
        self.worktree = worktree.worktree_path
        # The folder that the Session came from may lie below the repository's root.
        root, *below = _WORKTREES.split(worktree.worktree_path or "", maxsplit=1)
        timeline.state(facts.REPOSITORY, root if below else worktree.original_cwd)
        timeline.state(facts.BRANCH, worktree.worktree_branch)
        timeline.state(facts.COMMIT, worktree.original_head_commit)


def read_git_status(timeline: Timeline, context: object) -> None:
    if latest := _LATEST_COMMIT(string_at(context, "gitStatus") or ""):
        timeline.state(facts.COMMIT, latest[1])


def read_git_operation(timeline: Timeline, operation: dict[str, object]) -> None:
    """What the runtime saw a command do."""
    timeline.state(facts.COMMIT, string_at(operation.get("commit"), "sha"))
    if string_at(operation.get("pr"), "action") == "created":
        timeline.state(facts.PULL_REQUEST, string_at(operation["pr"], "url"))
