"""Finding Items by their text."""
