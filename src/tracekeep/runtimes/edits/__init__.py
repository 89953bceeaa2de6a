"""The edits and commits that calls make."""
