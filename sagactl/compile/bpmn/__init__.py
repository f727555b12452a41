"""Prints a saga as a Camunda 8 process.

`process` makes the graph into figures (`layout`) of tasks (`jobs`, `feel`), which `xml` writes.
"""
