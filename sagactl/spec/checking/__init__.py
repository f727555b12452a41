"""Finds what is wrong with a saga before anything runs."""
