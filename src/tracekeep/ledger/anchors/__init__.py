"""Anchors: checkpoints lodged where the key holder cannot change them."""
