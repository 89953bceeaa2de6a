"""Owners, their agents, and the part of a ledger that each owner can reach."""
