"""Hosts runs as Temporal workflows, on the same machine and the same `drive()` loop."""
