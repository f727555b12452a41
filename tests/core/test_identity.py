import re
from itertools import product
from uuid import RFC_4122, UUID

import pytest

from sagactl.core.calls import Role
from sagactl.core.identity import Identity, id_in_hex, spell_id
from tests.core.bench import BUSY, IDENTITY, Bench
from tests.core.documents import bare, saga


@pytest.mark.parametrize("bits", [0, 1, 0x123456789ABCDEF, 2**60 - 1])
def test_a_key_is_a_valid_uuid_that_spells_out_its_run(bits):
    key = Identity(spell_id(bits), "1" * 32).key("a", Role.FORWARD)
    assert (str(UUID(key)), UUID(key).version, UUID(key).variant) == (key, 8, RFC_4122)
    assert int(key[:8] + key[9:13] + key[15:18], 16) == int(id_in_hex(spell_id(bits)), 16) == bits


def test_each_run_step_direction_action_and_round_has_its_own_key():
    runs = [Identity(spell_id(bits), "1" * 32) for bits in (1, 2)]
    cases = list(product(runs, ["a", "a1", "a[1]", "a[1].b", "a#2"], Role, (0, 1, 11), (0, 1, 11)))
    assert len({run.key(*rest) for run, *rest in cases}) == len(cases)


def test_keys_never_change_since_unfinished_runs_depend_on_them():
    assert IDENTITY.key("s0.s7", Role.FORWARD) == "00443214-c742-854b-8063-c764827d79d3"


def test_attempts_share_a_trace_and_each_has_its_own_span():
    run = Bench(saga(bare("a")))
    run.end("a", BUSY)
    run.wake()
    first, second = (call.traceparent for call in run.calls)
    assert first != second
    assert all(re.fullmatch("00-1{32}-[0-9a-f]{16}-01", text) for text in (first, second))
