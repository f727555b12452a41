"""The kinds of action. docs/extending.md says how to add one."""
