"""Hosts runs as Temporal workflows, with the same machine as on a journal.

A workflow's history holds its input, requests, outcomes and decisions. Commands and workers read
the run's events from it, and nothing is decided twice.
"""
