"""Writing proofs, verifying them, and what follows from them."""
