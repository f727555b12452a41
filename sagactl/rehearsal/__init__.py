"""Proves a rollback before it is needed: `plan` and `test` on paper, `drill` for real."""
