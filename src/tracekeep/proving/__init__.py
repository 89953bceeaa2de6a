"""Where the archive and the ledger meet: audits, proofs of Sessions, and publishing."""
