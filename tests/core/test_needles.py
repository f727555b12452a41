import random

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
