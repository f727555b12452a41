"""`sagactl test`: a saga's cases, played on the real machine with given answers."""
