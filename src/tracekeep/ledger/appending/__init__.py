"""Admitting records, adding them to their Traces, and signing the result."""
