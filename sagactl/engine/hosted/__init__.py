"""Engines whose runs a service keeps, and workers carry on."""
