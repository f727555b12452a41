"""Swaps secrets for tokens, and back. It is as pure as the core, which uses it."""
