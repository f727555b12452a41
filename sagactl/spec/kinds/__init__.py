"""The kinds of action. docs/contributing/extending.md says how to add one."""
