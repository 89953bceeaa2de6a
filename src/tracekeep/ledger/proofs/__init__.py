"""Making proofs, and opening them from files. `ledger.verifying` checks their lines."""
