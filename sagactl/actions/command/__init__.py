"""Commands on this machine, run by a supervisor so that they outlive their runner."""
