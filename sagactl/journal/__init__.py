"""The journal: it stores events, and knows no saga policy."""
