"""Proofs of a Session's raw Records, on top of the ledger's."""
