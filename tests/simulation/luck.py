"""Where faults come from: a fixed schedule, or a seed.

Each place where something may go wrong asks `fault(options)`, and gets one of them or None.
"""

import os
import random

# Multiplies the number of random runs; above 1 it also deepens the exhaustive search.
SCALE = int(os.environ.get("SAGACTL_SIMULATIONS", "1"))


class Schedule:
    """Faults at given opportunities, which are numbered in the order in which they come up."""

    def __init__(self, faults=()):
        self._faults = dict(faults)
        self.opportunities = []

    def fault(self, options, rate=None):
        self.opportunities.append(options)
        return self._faults.get(len(self.opportunities) - 1)

    def pick(self, options):
        """A choice that is no fault, such as how long a reply takes."""
        return options[0]

    def __repr__(self):
        return f"Schedule({self._faults})"


class Dice:
    """Random faults, which stop after a while so that the run can be brought to an end."""

    def __init__(self, seed):
        self._seed = seed
        self._random = random.Random(f"faults {seed}")
        self._rate = self._random.choice([0.02, 0.05, 0.15, 0.4])
        self._left = self._random.choice([2, 5, 12, 40])

    def fault(self, options, rate=None):
        if not self._left or self._random.random() >= (rate or self._rate):
            return None
        self._left -= 1
        return self.pick(options)

    def pick(self, options):
        return self._random.choice(options)

    def __repr__(self):
        return f"Dice({self._seed})"


def every_schedule(most_faults):
    """Yields each schedule once. Run it before asking for the next, which builds on what it met."""
    stack = [()]
    while stack:
        faults = stack.pop()
        schedule = Schedule(faults)
        yield schedule
        if len(faults) < most_faults:
            first = faults[-1][0] + 1 if faults else 0
            for number, options in enumerate(schedule.opportunities[first:], first):
                stack += [(*faults, (number, option)) for option in options]
