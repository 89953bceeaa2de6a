"""Reading a Session: whole, in part, within a budget or a page at a time."""
