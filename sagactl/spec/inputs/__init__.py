"""A run's inputs, from the command line, a file or a batch's rows."""
