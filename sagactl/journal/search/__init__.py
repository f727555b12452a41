"""Finds and counts runs, from tables that are written with their events."""
