"""The format of a proof, and checking one against pinned keys. No I/O."""
