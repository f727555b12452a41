"""Where secrets come from, and which variables a run's commands get."""
