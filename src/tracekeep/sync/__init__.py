"""Runtimes' files into the archive, a seal into the ledger, and the archive into the index."""
