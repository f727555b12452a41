"""The machine's rules, by the kind of step or request that they are for."""
