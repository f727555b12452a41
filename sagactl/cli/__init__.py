"""The command line: `commands` parse and call the engine, and `views` draw the result."""
