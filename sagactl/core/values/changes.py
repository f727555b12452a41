"""Compares a snapshot's readings: before its step, after it, and now.

A reading is a value, or `ABSENT` for a thing that is not there. A place is the keys that lead to
a part of one. Lists and texts are compared whole.
"""

import re
from collections.abc import Iterator
from enum import Enum

from sagactl.core.values.model import fingerprint_json, is_number


class Absence(Enum):
    ABSENT = "absent"


ABSENT = Absence.ABSENT
Place = tuple[str, ...]
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*|\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT"
_COUNTER = r"(?i)(version|revision|rev|generation|serial|index|seq|sequence)$"


def is_same(one: object, other: object) -> bool:
    """Unlike to Python, true is not 1."""
    if one is ABSENT or other is ABSENT:
        return one is other
    return one == other and fingerprint_json(one) == fingerprint_json(other)


def part_at(value: object, place: Place) -> object:
    for key in place:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def differences(old: object, new: object, place: Place = ()) -> Iterator[Place]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), (*place, key))
    elif not is_same(old, new):
        yield place


class Whole:
    """For a snapshot that the saga wrote: all of its value counts."""

    def __init__(self, before: object) -> None:
        self.before = before

    def has_acted(self, now: object, has_succeeded: bool) -> bool | None:
        """By the first reading after the step. None if what changed may be someone else's work."""
        return not is_same(self.before, now)

    def explains(self, now: object) -> bool:
        """Whether all that has changed is known to be the step's work."""
        return is_same(self.before, now)

    def others_in(self, now: object) -> list[Place]:
        """The changes that a step in doubt does not account for."""
        return []

    def left_in(self, now: object, after: object) -> list[Place]:
        """The parts of the step's change that are not as they were before it."""
        return list(differences(self.before, now))

    def overwritten_in(self, now: object, after: object) -> list[Place]:
        """The later changes that an undo would overwrite."""
        # A part that is as it was before is no loss, and an undo that stopped halfway leaves some.
        return [place for place in differences(after, now) if not self._is_back(now, place)]

    def _is_back(self, now: object, place: Place) -> bool:
        return is_same(part_at(self.before, place), part_at(now, place))

    def unseen_in(self, after: object) -> list[Place]:
        """What the step sent and no reading shows, so that nothing can put it back."""
        return []


class ByField(Whole):
    """For `restore`, which knows what its step sent, and puts back only what that changed.

    A field that changed although it was not sent is either the server's own, or was reset for being
    left out. It is put back unless it has changed again, and is never a reason to ask.
    """

    def __init__(self, before: object, sent: object, is_read_late: bool = False) -> None:
        """`sent` is None if the machine cannot tell, and `ABSENT` for a deletion.

        After a crash the step is read late, so what it has neither set nor reset may be anyone's.
        """
        super().__init__(before)
        self._sent, self._is_read_late = sent, is_read_late

    def has_acted(self, now: object, has_succeeded: bool) -> bool | None:
        changed = self._changes(self.before, now)
        if has_succeeded or self._sent is None:
            return bool(changed or self.unseen_in(now))
        if self._sent is ABSENT or now is ABSENT:
            return bool(changed) and now is ABSENT and (self._sent is ABSENT or None)
        wanted = [place for place in _leaves(self._sent) if not self._holds(self.before, place)]
        if not wanted or self.before is ABSENT:
            return bool(changed) and (self._holds_all_shown(now) or None)
        moved = [place for place in wanted if _differ(self.before, now, place)]
        if changed and not moved and not any(map(self._would_show, wanted)):
            return None
        return bool(moved) and (all(self._holds(now, place) for place in moved) or None)

    def explains(self, now: object) -> bool:
        changed = self._changes(self.before, now)
        if changed == [()]:
            return self._sent is not None and not self._changes(self._sent, now)
        return all(self._is_wanted(place) and self._holds(now, place) for place in changed)

    def others_in(self, now: object) -> list[Place]:
        if self._sent is None or self.before is ABSENT:
            return []
        unsent = [place for place in self._changes(self.before, now) if not self._holds(now, place)]
        if not self.has_acted(now, False):
            return unsent
        return [place for place in unsent if not self._may_be_reset(place)]

    def _may_be_reset(self, place: Place) -> bool:
        """Whether the step may have changed the field by leaving it out."""
        return not self._is_sent(place) and part_at(self.before, place) not in (ABSENT, None)

    def left_in(self, now: object, after: object) -> list[Place]:
        if not self._are_records(now, after):
            return self._changes(self._recounted(now, after), now)
        # A counter that has not moved since the step is ordinary data after all.
        return [
            place
            for place in _changed_fields(self.before, after)
            if _differ(self.before, now, place)
            and (self._is_asked_for(place, after) or self._stays_reset(place, now, after))
        ]

    def overwritten_in(self, now: object, after: object) -> list[Place]:
        if not self._are_records(now, after):
            return self._changes(after, now) if self.left_in(now, after) else []
        return [
            place
            for place in self.left_in(now, after)
            if _differ(after, now, place) or not isinstance(part_at(now, place[:-1]), dict)
        ]

    def unseen_in(self, after: object) -> list[Place]:
        before, sent = self.before, self._sent
        if not (isinstance(before, dict) and isinstance(after, dict) and isinstance(sent, dict)):
            return []
        unseen = [
            place
            for place in _leaves(sent)
            if all(part_at(reading, place) is ABSENT for reading in (before, after))
            and not _is_empty(part_at(sent, place))
        ]
        # A password may show as its hash. But a reply that shares no key with the body is another
        # kind of document, such as one with an envelope.
        has_stand_in = any(not self._is_sent(place) for place in self._changes(before, after))
        return [] if has_stand_in and after.keys() & sent.keys() else unseen

    def restored(self, now: object, after: object, is_patch: bool) -> object:
        """The thing as it is now, less the step's change. In a patch, null removes a field."""
        if not self._are_records(now, after):
            return self._recounted(now, after)
        before, wanted, touched = self.before, now, set()
        for place in _changed_fields(before, after):
            is_as_left = not _differ(after, now, place) and not self._is_counter(place, after)
            is_reset = is_as_left and not (is_patch and _is_time(part_at(after, place)))
            old = part_at(before, place)
            is_new = old in (ABSENT, None)
            is_gone = is_new and not isinstance(part_at(now, place[:-1]), dict)
            is_reset &= not self._is_read_late or self._may_be_reset(place)
            if (self._is_asked_for(place, after) or is_reset) and not is_gone:
                wanted = _with(wanted, place, None if is_patch and old is ABSENT else old)
                touched.add(place[0])
            elif not place[1:] and self._is_sent(place) and _moves_by_itself(place, before, after):
                touched.add(place[0])  # A server may insist on being told the present version.
        if not is_patch:
            for place in self._dropped_nulls(now, after):
                wanted = _with(wanted, place, None)
        assert isinstance(wanted, dict)
        if not is_patch or self._may_have_replaced(after):
            return wanted
        # Whole fields, since some servers merge a patch only at its top.
        return {key: wanted[key] for key in wanted if key in touched}

    def _dropped_nulls(self, now: object, after: object) -> list[Place]:
        """They go back with the rest. But a server may leave nulls out, so none is insisted on."""
        return [
            place
            for place in differences(self.before, after)
            if part_at(self.before, place) is None
            and part_at(now, place) is ABSENT
            and isinstance(part_at(now, place[:-1]), dict)
        ]

    def _may_have_replaced(self, after: object) -> bool:
        """To some servers a PATCH is the whole thing. One that merged would show other fields."""
        return isinstance(after, dict) and all(self._is_sent((key,)) for key in after)

    def _recounted(self, now: object, after: object) -> object:
        """As before. But a thing that was deleted and made again has its versions counted anew."""
        wanted = self.before
        for place in differences(wanted, now) if ABSENT in (after, self._sent) else ():
            if place and re.search(_COUNTER, place[-1]) and part_at(now, place) is not ABSENT:
                wanted = _with(wanted, place, part_at(now, place))
        return wanted

    def _are_records(self, now: object, after: object) -> bool:
        are_all = all(isinstance(reading, dict) for reading in (self.before, after, now))
        return are_all and self._sent is not ABSENT

    def _changes(self, old: object, new: object) -> list[Place]:
        """Less the timestamps and the counters that a server keeps by itself."""
        return [
            place
            for place in _changed_fields(old, new)
            if self._is_wanted(place) or not _moves_by_itself(place, old, new)
        ]

    def _would_show(self, place: Place) -> bool:
        """Unlike a password, or a null that the server turns into its default."""
        return all(part_at(each, place) not in (ABSENT, None) for each in (self.before, self._sent))

    def _is_sent(self, place: Place) -> bool:
        return not place or part_at(self._sent, place) is not ABSENT

    def _is_wanted(self, place: Place) -> bool:
        """A field that is sent back as it was, as a version is, asks for no change."""
        return self._is_sent(place) and not (place and self._holds(self.before, place))

    def _is_asked_for(self, place: Place, after: object) -> bool:
        if self._sent is None:
            return not _moves_by_itself(place, self.before, after)
        return self._is_wanted(place) or part_at(after, place) in (ABSENT, None)

    def _stays_reset(self, place: Place, now: object, after: object) -> bool:
        was_there = part_at(self.before, place) is not ABSENT
        was_there &= not self._is_read_late or self._may_be_reset(place)
        return was_there and not _differ(after, now, place) and not _is_time(part_at(now, place))

    def _is_counter(self, place: Place, after: object) -> bool:
        is_time = _is_time(part_at(after, place))
        return not is_time and _moves_by_itself(place, self.before, after)

    def _holds(self, reading: object, place: Place) -> bool:
        """Whether it has there what was sent."""
        return not _differ(self._sent, reading, place)

    def _holds_all_shown(self, reading: object) -> bool:
        shown = (place for place in _leaves(self._sent) if part_at(reading, place) is not ABSENT)
        return all(
            self._holds(reading, p) or _moves_by_itself(p, self._sent, reading) for p in shown
        )


def _leaves(value: object, place: Place = ()) -> Iterator[Place]:
    if not isinstance(value, dict):
        yield place
        return
    for key, part in value.items():
        yield from _leaves(part, (*place, key))


def _is_empty(value: object) -> bool:
    """Servers tend to leave such a field out of their replies."""
    return value is not ABSENT and not value


def _differ(one: object, other: object, place: Place) -> bool:
    """A field that is null counts as one that is not there."""
    first, second = part_at(one, place), part_at(other, place)
    if place and first in (ABSENT, None) and second in (ABSENT, None):
        return False
    if isinstance(first, dict) and isinstance(second, dict):
        return bool(_changed_fields(first, second))
    return not is_same(first, second)


def _changed_fields(old: object, new: object) -> list[Place]:
    return [place for place in differences(old, new) if _differ(old, new, place)]


def _is_time(value: object) -> bool:
    if is_number(value):  # Seconds or milliseconds since 1970, between 2017 and 2096.
        return any(15 * 10**8 * unit < value < 4 * 10**9 * unit for unit in (1, 1000))
    return isinstance(value, str) and re.fullmatch(_TIME, value) is not None


def _moves_by_itself(place: Place, old: object, new: object) -> bool:
    first, second = part_at(old, place), part_at(new, place)
    if not place:
        return False
    if _is_time(second):
        return first in (ABSENT, None) or _is_time(first)
    if "etag" in place[-1].lower():
        return True
    counts = [re.match(r"\d{1,30}", str(value)) for value in (first, second)]
    has_grown = counts[0] and counts[1] and int(counts[0][0]) < int(counts[1][0])
    return bool(has_grown and re.search(_COUNTER, place[-1]))


def _with(value: object, place: Place, part: object) -> object:
    if not place:
        return part
    fields = dict(value) if isinstance(value, dict) else {}
    fields[place[0]] = _with(fields.get(place[0]), place[1:], part)
    return {key: each for key, each in fields.items() if each is not ABSENT}
