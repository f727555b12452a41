"""Secrets that come from a request or a command, fetched inside the attempt that needs them."""
