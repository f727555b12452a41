"""Sagas that talk through events, with no coordinator."""
