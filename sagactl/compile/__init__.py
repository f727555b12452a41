"""Turns a saga into what another engine runs."""
