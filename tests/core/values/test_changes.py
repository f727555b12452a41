"""The field rules of `restore`: the documented cases, and random documents on random servers."""

import json
import random

import pytest

from sagactl.core.values.changes import ABSENT, ByField, Whole
from tests.simulation.luck import SCALE

THEN, LATER, NOW = (f"2030-01-0{day}T00:00:00Z" for day in "123")
BEFORE = {"size": 1, "note": "x", "colour": "red", "deep": {"a": 1, "b": [1]}, "version": 3}
# It drops `note`, and the server resets `colour`.
SENT = {"size": 2, "deep": {"a": 2, "b": [1]}, "label": "new"}
AFTER = SENT | {"colour": "grey", "version": 4}


@pytest.mark.parametrize(
    ("later", "contested", "kept"),
    [
        ({}, [], {}),
        ({"size": 9}, [("size",)], {}),
        ({"size": True}, [("size",)], {}),
        ({"size": 1}, [], {}),
        ({"label": "theirs"}, [("label",)], {}),
        ({"note": "theirs"}, [("note",)], {}),
        ({"note": None}, [], {}),
        ({"deep": {"a": 9, "b": [1]}}, [("deep", "a")], {}),
        ({"deep": {"a": 2, "b": [1, 2]}}, [], {"deep": {"a": 1, "b": [1, 2]}}),
        ({"colour": "blue"}, [], {"colour": "blue"}),
        ({"version": 9}, [], {"version": 9}),
        ({"owner": "bo"}, [], {"owner": "bo"}),
    ],
    ids=str,
)
def test_a_later_change_to_a_field_is_contested_only_if_the_step_set_it(later, contested, kept):
    rule, now = ByField(BEFORE, SENT), AFTER | later
    assert rule.overwritten_in(now, AFTER) == contested
    assert rule.restored(now, AFTER, is_patch=False) == BEFORE | {"version": 4} | kept


def test_a_patch_has_only_the_steps_fields_and_null_for_one_that_it_added():
    sent = {"size": 2, "label": "new"}
    after = BEFORE | sent | {"version": 4}
    assert ByField(BEFORE, sent).restored(after, after, is_patch=True) == {"size": 1, "label": None}


@pytest.mark.parametrize("version", [4, 9])
def test_a_patch_that_sent_a_version_is_undone_with_the_present_one(version):
    rule = ByField({"size": 1, "id": 7, "version": 3}, {"size": 2, "version": 3})
    after = {"size": 2, "id": 7, "version": 4}
    now = after | {"version": version}
    assert rule.restored(now, after, is_patch=True) == {"size": 1, "version": version}


def test_a_version_inside_a_field_does_not_have_the_rest_of_that_field_sent():
    before = {"size": 1, "auth": {"version": 3, "password": "REDACTED"}, "id": 7}
    after = before | {"size": 2, "auth": before["auth"] | {"version": 4}}
    rule = ByField(before, {"size": 2, "auth": {"version": 3}})
    assert rule.restored(after, after, is_patch=True) == {"size": 1}


def test_a_field_that_was_sent_as_it_was_and_moved_all_the_same_is_put_back():
    before, after = {"plan": "small", "seats": 1}, {"plan": "large", "seats": 5}
    rule = ByField(before, before | {"plan": "large"})
    assert rule.restored(after, after, is_patch=False) == before
    assert rule.left_in(after | {"plan": "small"}, after) == [("seats",)]


@pytest.mark.parametrize(("later", "note"), [({}, None), ({"note": "theirs"}, "theirs")])
def test_a_null_that_a_put_dropped_goes_back_unless_someone_has_set_it(later, note):
    rule, after = ByField({"size": 1, "note": None}, {"size": 2}), {"size": 2}
    assert rule.restored(after | later, after, is_patch=False) == {"size": 1, "note": note}
    assert rule.left_in({"size": 1}, after) == []


@pytest.mark.parametrize(
    ("later", "contested"),
    [({"at": NOW, "version": 2, "etag": "b"}, []), ({"owner": "bo"}, [("owner",)])],
)
def test_any_real_change_to_a_thing_that_the_step_made_is_contested(later, contested):
    after = {"size": 2, "at": LATER, "version": 1, "etag": "a"}
    assert ByField(ABSENT, {"size": 2}).overwritten_in(after | later, after) == contested


@pytest.mark.parametrize(
    ("before", "sent", "now", "has_acted"),
    [
        ({"n": 1}, {"n": 2}, {"n": 1, "theirs": 1}, False),
        ({"n": 1}, {"n": 2}, {"n": 2}, True),
        ({"n": 1}, {"n": 2}, {"n": 3}, None),
        ({"n": 1}, {"n": 2}, ABSENT, None),
        ({"n": 2}, {"n": 2}, {"n": 3}, None),
        ({"n": 2, "x": 1}, {"n": 2}, {"n": 2}, True),
        ({"hash": "a"}, {"password": "x"}, {"hash": "b"}, None),
        (ABSENT, {"n": 2}, ABSENT, False),
        (ABSENT, {"n": 2}, {"n": 2, "id": 7}, True),
        (ABSENT, {"n": 2}, {"n": 3}, None),
        ({"n": 1}, ABSENT, ABSENT, True),
        ({"n": 1}, ABSENT, {"n": 3}, False),
    ],
    ids=str,
)
def test_after_a_lost_reply_only_what_was_sent_is_the_steps_own(before, sent, now, has_acted):
    assert ByField(before, sent).has_acted(now, has_succeeded=False) is has_acted


def test_a_field_that_no_reading_shows_cannot_be_put_back():
    rule = ByField({"name": "ada"}, {"name": "ada", "password": "x"})
    assert rule.has_acted({"name": "ada"}, has_succeeded=True)
    assert rule.unseen_in({"name": "ada"}) == [("password",)]


def test_a_thing_that_is_made_again_may_count_its_versions_anew():
    rule = ByField({"n": 1, "version": 7, "at": THEN}, ABSENT)
    assert rule.left_in({"n": 1, "version": 1, "at": NOW}, ABSENT) == []
    assert rule.left_in({"n": 2, "version": 1, "at": NOW}, ABSENT) == [("n",)]
    assert rule.restored({"n": 2, "version": 1}, ABSENT, False) == {
        "n": 1,
        "version": 1,
        "at": THEN,
    }


def test_a_deletion_is_undone_whole_whatever_has_taken_its_place():
    theirs = {"other": 1, "version": 1}
    rule = ByField({"n": 1, "version": 7}, ABSENT)
    assert rule.restored(theirs, theirs, is_patch=False) == {"n": 1, "version": 1}


def test_a_mapping_that_someone_has_replaced_is_not_made_again():
    now, after = {"deep": "theirs", "n": 2}, {"deep": {}, "n": 2}
    assert ByField({"deep": {"a": 1}}, after).overwritten_in(now, after) == [("deep", "a")]
    after = {"deep": {"a": 1}, "n": 2}
    rule = ByField({"deep": {}, "n": 1}, after)
    assert rule.restored(now, after, is_patch=False) == {"deep": "theirs", "n": 1}


@pytest.mark.parametrize(
    ("before", "now", "is_explained"),
    [
        ({"n": 1, "version": 1}, {"n": 2, "version": 5}, True),
        ({"n": 1}, {"n": 2, "theirs": 1}, False),
        ({"n": 1}, {"n": 3}, False),
        (ABSENT, {"n": 2, "at": NOW}, True),
        (ABSENT, {"n": 2, "theirs": 1}, False),
    ],
    ids=str,
)
def test_long_after_the_step_only_what_it_sent_is_known_to_be_its_own(before, now, is_explained):
    assert ByField(before, {"n": 2}).explains(now) is is_explained


def test_a_whole_value_that_is_half_put_back_is_not_contested():
    rule, after = Whole({"a": 1, "b": 1}), {"a": 2, "b": 2}
    assert rule.overwritten_in({"a": 1, "b": 2}, after) == []
    assert rule.overwritten_in({"a": 1, "b": 3}, after) == [("b",)]


# Random documents

_SCALARS = (0, 1, 2, True, False, "", "x", "y", 1.5, [], [1], [1, 2], [{"a": 1}], None)


def document(chance, depth=2):
    return {
        key: document(chance, depth - 1)
        if depth and chance.random() < 0.3
        else chance.choice(_SCALARS)
        for key in chance.sample("abcde", chance.randint(1, 4))
    }


def merged(target, patch):
    """As RFC 7386 has it."""
    if not isinstance(patch, dict):
        return patch
    fields = target if isinstance(target, dict) else {}
    fields = fields | {key: merged(fields.get(key), part) for key, part in patch.items()}
    return {key: part for key, part in fields.items() if patch.get(key, ...) is not None}


def flat(value, place=()):
    """The fields that are not null, as text, so that true is not 1."""
    if not isinstance(value, dict):
        return {} if value is None else {place: json.dumps(value)}
    parts = (flat(part, (*place, key)) for key, part in value.items())
    return {key: text for part in parts for key, text in part.items()}


class Server:
    def __init__(self, chance):
        self.kind = chance.choice(["put", "merge", "merge at the top"])
        self._own = chance.sample(["updated", "mtime", "version", "etag"], chance.randint(0, 4))
        self._defaults = chance.choice([{}, {"a": "default"}])
        self.data, self._writes = self._with_defaults(document(chance)), 1

    def _with_defaults(self, data):
        return data | {key: part for key, part in self._defaults.items() if data.get(key) is None}

    def get(self):
        count = self._writes
        own = {"updated": f"2030-01-01T00:00:0{count}Z", "mtime": 19 * 10**8 + count}
        own |= {"version": count, "etag": "zyxwvu"[count]}
        return self.data | {key: own[key] for key in self._own}

    def send(self, body):
        body = {key: part for key, part in body.items() if key not in self._own}
        kinds = {
            "put": body,
            "merge": merged(self.data, body),
            "merge at the top": self.data | body,
        }
        self.set(self._with_defaults(kinds[self.kind]))

    def set(self, data):
        self.data, self._writes = data, self._writes + 1


def stepped(seed):
    chance = random.Random(seed)
    server, sent = Server(chance), document(chance)
    old, rule = server.data, ByField(server.get(), sent)
    server.send(sent)
    return chance, server, old, sent, rule


def undo(server, rule, after):
    if rule.left_in(server.get(), after):
        server.send(rule.restored(server.get(), after, server.kind != "put"))
    return rule.left_in(server.get(), after)


@pytest.mark.slow
def test_any_document_is_put_back_on_any_server_with_no_question():
    for seed in range(2500 * SCALE):
        _, server, old, _, rule = stepped(seed)
        after, has_changed = server.get(), flat(old) != flat(server.data)
        assert not has_changed or rule.has_acted(after, has_succeeded=True), seed
        assert not has_changed or rule.has_acted(after, has_succeeded=False) is not False, seed
        assert rule.overwritten_in(after, after) == [], seed
        assert undo(server, rule, after) == [], seed
        assert flat(server.data) == flat(old), seed


@pytest.mark.slow
def test_a_later_change_to_any_document_survives_or_is_contested():
    verdicts = set()
    for seed in range(2500 * SCALE):
        chance, server, old, _, rule = stepped(seed)
        after, left = server.get(), server.data
        place = tuple(chance.choices("abcdef", k=chance.choice([1, 1, 2])))
        theirs = {place[0]: {place[1]: "theirs"} if place[1:] else "theirs"}
        server.set(merged(server.data, theirs))
        is_contested = bool(rule.overwritten_in(server.get(), after))
        verdicts.add(is_contested)
        if is_contested:
            assert json.dumps(old.get(place[0])) != json.dumps(left.get(place[0])), seed
            continue
        assert undo(server, rule, after) == [], seed
        assert flat(server.data).get(place) == '"theirs"', seed
        others = [
            {k: v for k, v in flat(d).items() if k[0] != place[0]} for d in (old, server.data)
        ]
        assert others[0] == others[1], seed
    assert verdicts == {True, False}
