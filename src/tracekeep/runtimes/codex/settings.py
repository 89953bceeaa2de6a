"""The facts of a Session that its headers and settings state."""

from tracekeep.model.facts import BRANCH, COMMIT, PERMISSION_MODE, REMOTE
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.lines import Payload
from tracekeep.runtimes.timeline import Timeline

_GIT = {BRANCH: "branch", COMMIT: "commit_hash", REMOTE: "repository_url"}
# Newer releases name a profile in place of a sandbox.
_SANDBOX_OF_PROFILE = {"disabled": "danger-full-access", "external": "external-sandbox"}


def state_git(timeline: Timeline, git: object) -> None:
    for kind, member in _GIT.items():
        timeline.state(kind, string_at(git, member))


def state_permissions(timeline: Timeline, context: Payload) -> None:
    """When Codex asks, and its sandbox: "never, danger-full-access" is neither."""
    profile = _name(context.permission_profile)
    sandbox = _name(context.sandbox_policy) or _SANDBOX_OF_PROFILE.get(profile or "", profile)
    words = filter(None, (_name(context.approval_policy), sandbox))
    timeline.state(PERMISSION_MODE, ", ".join(words) or None)


def _name(policy: object) -> str | None:
    """A policy is a word, an object with a type, or an object whose one member is its name."""
    if isinstance(policy, dict):
        only = next(iter(policy)) if len(policy) == 1 else None
        return string_at(policy, "type") or string_at(policy, "mode") or only
    return policy if isinstance(policy, str) else None
