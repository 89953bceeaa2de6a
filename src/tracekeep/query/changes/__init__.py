"""Getting work back: the versions of a file, and the net diff of a Session."""
