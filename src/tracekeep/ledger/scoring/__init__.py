"""The open score. docs/score.md defines it; a change to any result needs a new version."""
