"""Users' own SQL."""
