"""How a checker says that a promise was broken."""


class ViolationError(AssertionError):
    """A promise to the user was broken."""


def require(holds, promise, *details):
    if not holds:
        raise ViolationError(": ".join([promise, *map(str, details)]))
