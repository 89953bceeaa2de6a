"""Leaves, Merkle trees, signed notes and keys."""
