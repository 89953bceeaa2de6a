"""The store interface, and SQLite and PostgreSQL beneath it."""
