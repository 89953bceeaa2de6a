"""Anchors: checkpoints recorded where the key holder cannot change them."""
