"""The journal in PostgreSQL, for several machines at once."""
