"""The archive: every byte captured, and nothing about what it means."""
