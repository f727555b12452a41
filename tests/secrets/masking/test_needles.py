import random
import re

import pytest

from sagactl.secrets.masking import needles as needles_module
from sagactl.secrets.masking.needles import Needles, replaced
from sagactl.secrets.masking.spellings import spellings


def test_it_finds_what_a_search_for_each_needle_finds():
    chance = random.Random(0)

    def word(longest):
        return "".join(chance.choices("abcdef", k=chance.randint(1, longest)))

    needles, words = Needles(), {word(12) for _ in range(2000)}
    for needle in sorted(words):
        needles.add(needle)
    for text in [word(300) for _ in range(100)]:
        assert sorted(needles.found_in(text)) == sorted(w for w in words if w in text)


def index_after(monkeypatch, cost):
    monkeypatch.setattr(needles_module, "_AUTOMATON_COST", cost)
    monkeypatch.setattr(needles_module, "_COST_PER_NEEDLE", 0)


@pytest.mark.parametrize("cost", [0, 3000, 10**12], ids=["always", "at times", "never"])
@pytest.mark.parametrize("letters", ["ab", "abé😀\ud83d\ude00\udc80"], ids=["two", "odd"])
def test_needles_added_between_searches_are_found_in_order(monkeypatch, cost, letters):
    index_after(monkeypatch, cost)
    monkeypatch.setattr(needles_module, "_FEW_NEEDLES", 3)
    chance = random.Random(1)
    shared, added = Needles(), [letters * 3]
    shared.add(*added)
    needles = Needles(shared)
    for _ in range(200):
        added.append("".join(chance.choices(letters, k=chance.randint(1, 40))))
        needles.add(added[-1])
        text = "".join(chance.choices(added, k=4))[1:]
        assert needles.found_in(text) == [needle for needle in added if needle in text]
    assert shared.found_in("".join(added)) == added[:1]


@pytest.mark.parametrize("count", [1, 5, 9])
def test_each_spelling_is_found_alone(monkeypatch, count):
    index_after(monkeypatch, 0)
    chance = random.Random(count)
    letters = "abcdefXYZ0123456789-_/+&'é😀"
    secrets = ["".join(chance.choices(letters, k=chance.randint(4, 40))) for _ in range(count)]
    added = [*dict.fromkeys(text for secret in secrets for text in spellings(secret) if text)]
    needles = Needles()
    needles.add(*added)
    for spelling in added:
        text = "." * chance.randrange(40) + spelling + "." * chance.randrange(3)
        assert needles.found_in(text) == [needle for needle in added if needle in text]


def indexed_while_adding(monkeypatch, count):
    sizes = []

    def index_of(pieces):
        sizes.append(len(pieces))
        return needles_module._Index(pieces)

    monkeypatch.setattr(needles_module, "_index_of", index_of)
    needles = Needles()
    for number in range(count):
        needles.add(*(tokens := [f"a-prefix-that-all-share-{number}.{n}." for n in range(10)]))
        assert needles.found_in(tokens[3]) == [tokens[3]]
    return sum(sizes), len(needles._indexes)


def test_short_texts_need_no_automaton_however_many_needles_come(monkeypatch):
    assert indexed_while_adding(monkeypatch, 500) == (0, 0)


def test_adding_a_few_at_a_time_indexes_each_needle_only_a_few_times(monkeypatch):
    index_after(monkeypatch, 0)
    needles, indexes = indexed_while_adding(monkeypatch, 300)
    assert 3000 <= needles < 3000 * 4
    assert indexes < 30


@pytest.mark.parametrize("count", [5, 500])
def test_the_leftmost_and_longest_is_replaced_however_many_there_are(count):
    luck = random.Random(count)
    words = ["".join(luck.choices("abcdef", k=luck.randint(3, 9))) for _ in range(count)]
    pattern = "|".join(sorted(words, key=len, reverse=True))
    for length in range(30):
        text = "".join(luck.choices([*words, *"abcdef" * count], k=length))
        assert replaced(text, words, "<{}>".format) == re.sub(pattern, r"<\g<0>>", text)
