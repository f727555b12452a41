"""The saga engine: every decision, and no I/O, clock or randomness."""
