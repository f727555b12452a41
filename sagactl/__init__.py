"""Run sagas of HTTP and shell steps, with a rollback that can be trusted."""

__version__ = "0.2.0"
