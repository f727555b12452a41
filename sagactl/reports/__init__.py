"""Puts runs into words and figures, for the terminal, the dashboard and the exporters."""
