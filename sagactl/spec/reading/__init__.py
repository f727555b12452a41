"""From text to plain data that remembers its line and column."""
