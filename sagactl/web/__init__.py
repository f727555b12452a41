"""The dashboard: read-only pages about a journal."""
