"""Erasing history for good: `selection` chooses it, a `plan` holds it, and `run` does it."""
