"""Proves a rollback before it is needed: `plan` on paper, `drill` for real."""
