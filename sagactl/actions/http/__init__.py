"""Requests. httpx builds each one, and libcurl sends it."""
