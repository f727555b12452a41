"""Each command parses its arguments, calls the engine, and has a view draw the result."""
