"""Expressions that are more than a path. Jinja parses them; their meaning is the value model's."""
