"""The one model of values, and what expressions see of a run."""
