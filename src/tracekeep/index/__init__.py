"""The index: Sessions, Loops and Items, derived from the archive alone."""
