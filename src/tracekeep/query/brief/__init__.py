"""A hand-off: what a new agent needs of a Session, within a budget."""
