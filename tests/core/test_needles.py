import random

from sagactl.core import needles as needles_module
from sagactl.core.needles import Needles


def test_it_finds_what_a_search_for_each_needle_finds():
    chance = random.Random(0)

    def word(longest):
        return "".join(chance.choices("abcdef", k=chance.randint(1, longest)))

    needles, words = Needles(), {word(12) for _ in range(2000)}
    for needle in sorted(words):
        needles.add(needle)
    for text in [word(300) for _ in range(100)]:
        assert sorted(needles.found_in(text)) == sorted(w for w in words if w in text)


def test_needles_added_between_searches_are_found_in_order(monkeypatch):
    monkeypatch.setattr(needles_module, "_FEW_NEEDLES", 3)
    monkeypatch.setattr(needles_module, "_BLOCK_CHARS", 16)
    chance = random.Random(1)
    needles, added = Needles(), []
    for _ in range(400):
        added.append("".join(chance.choices("abé😀\ud83d\ude00\udc80", k=chance.randint(1, 40))))
        needles.add(added[-1])
        text = "".join(chance.choices(added, k=4))[1:]
        assert needles.found_in(text) == [needle for needle in added if needle in text]


def test_adding_one_at_a_time_indexes_each_needle_only_a_few_times(monkeypatch):
    sizes = []

    def index_of(needles):
        sizes.append(len(needles))
        return needles_module._Index(needles)

    monkeypatch.setattr(needles_module, "_FEW_NEEDLES", 0)
    monkeypatch.setattr(needles_module, "_index_of", index_of)
    needles = Needles()
    for number in range(2000):
        needles.add(token := f"a-prefix-that-all-share-{number}.")
        assert needles.found_in(token) == [token]
    assert sum(sizes) < 2000 * 5
    assert len(needles._indexes) < 30
