"""Placeholders and expressions. Jinja parses them, and the core's value model gives meaning."""
