"""Secrets that come from the environment, and which variables a run's commands get."""
