"""Readers of each runtime's traces. Pure: Records in, facts out; no database and no clock."""
