"""Draws runs and plans, for a terminal or a pipe."""
