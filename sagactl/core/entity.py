"""The base of the objects that change as a run goes on."""

from msgspec import Struct


class Entity(Struct, eq=False):
    """Equal only to itself. It has no repr of its fields, which lead to a whole run's secrets."""

    __repr__ = object.__repr__
