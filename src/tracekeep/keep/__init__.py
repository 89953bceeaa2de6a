"""Getting captured history back, copying it, and erasing it."""
