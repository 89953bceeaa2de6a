"""From lines and commits of a git repository to the Sessions that wrote them."""
