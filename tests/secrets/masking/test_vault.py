import html
import json
import random
import re
from base64 import b64encode, encodebytes, urlsafe_b64encode
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from sagactl.core.events import Event, EventType
from sagactl.secrets.masking.spellings import spellings
from sagactl.secrets.masking.tokens import shown, shown_data
from sagactl.secrets.masking.vault import ChangedSecretError, Vault

# Secrets and the text around them share no letter, so any capital that shows is a leak.
CAPITALS = "GHJKLMNPQRSTVWXYZ"
AWKWARD = " /+&=%\"\\'!(<é☃"
FILLER = [*"abc 0:#*\n\udcff", "\ue000", "\ue001", "\ue000#\ue001", "\ue000a:0:\ue001"]
ENCODINGS = [
    str,
    quote,
    quote_plus,
    lambda text: quote(text, safe=""),
    lambda text: quote(text, safe="!*'()"),
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: b64encode(text.encode()).decode(),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: text.replace("'", "'\\''"),
    html.escape,
    repr,
]


def some_secret(rng):
    middle = rng.choices(CAPITALS + AWKWARD, k=rng.randint(4, 90))
    return "".join([rng.choice(CAPITALS), *middle, rng.choice(CAPITALS)])


def some_text(rng, secrets):
    parts = rng.choices(FILLER, k=rng.randint(0, 12))
    parts += [rng.choice(ENCODINGS)(rng.choice(secrets)) for _ in range(rng.randint(0, 3))]
    rng.shuffle(parts)
    return "".join(parts)


def some_value(rng, secrets, depth=3):
    kind = rng.randrange(5 if depth else 3)
    if kind == 3:
        return [some_value(rng, secrets, depth - 1) for _ in range(3)]
    if kind == 4:
        return {some_text(rng, secrets): some_value(rng, secrets, depth - 1) for _ in range(3)}
    return some_text(rng, secrets) if kind else rng.choice([None, True, 0, 1.5])


def leaks(value):
    return set(json.dumps(value)) & set(CAPITALS)


@pytest.mark.parametrize("seed", range(6))
def test_sealed_data_shows_no_secret_and_unseals_exactly_in_another_vault(seed):
    rng = random.Random(seed)
    values = [some_secret(rng), some_secret(rng)]
    values.append(values[0] + some_secret(rng))
    secrets = dict(zip("abc", values, strict=True))
    vault, later = Vault(secrets), Vault(secrets)
    for _ in range(100):
        value = [some_value(rng, values)]
        stored = json.loads(json.dumps(vault.seal(value)))
        assert not leaks(stored)
        assert not leaks(shown(stored))
        assert later.unseal(stored) == value


@pytest.mark.parametrize("seed", range(6))
def test_no_cut_leaves_part_of_a_secret(seed):
    rng = random.Random(seed)
    secret = some_secret(rng)
    vault = Vault({"a": secret})
    for _ in range(200):
        text = some_text(rng, [secret])
        limit = rng.randint(1, len(text) + 1)
        assert not leaks([vault.head(text, limit), vault.tail(text, limit)])


@pytest.mark.parametrize("encode", [b64encode, urlsafe_b64encode, encodebytes])
@pytest.mark.parametrize("before", ["", "a", "ab", "user:", "x" * 40])
def test_a_secret_inside_longer_base64_is_masked(encode, before):
    secret = "".join(random.Random(1).choices(CAPITALS + "?>~", k=200))
    encoded = encode(f"{before}{secret}\n".encode()).decode()
    masked = Vault({"a": secret}).mask(encoded)
    # Around each line break, a few characters are too few to recognise.
    allowance = len(before) * 4 / 3 + 8 + 16 * encoded.count("\n")
    assert len(masked.replace("*", "")) <= allowance


@pytest.mark.parametrize("length", [12, 40, 128])
def test_a_password_or_token_is_masked_wherever_its_base64_is_wrapped(length):
    secret = "".join(random.Random(length).choices(CAPITALS, k=length))
    vault = Vault({"a": secret})
    for before in range(57):
        # Zero bytes encode as A's, so any other letter comes from the secret.
        encoded = encodebytes(bytes(before) + secret.encode()).decode()
        masked = "".join(map(vault.mask, encoded.splitlines()))
        assert not re.search(r"[^A*=]{7}", masked), (before, masked)
        assert vault.unseal(vault.seal(encoded)) == encoded


def test_each_line_of_a_secret_is_masked_on_its_own():
    vault = Vault({"a": "first line\n  second line\n"})
    assert vault.mask("> second line") == "> ***"


def test_a_secret_that_became_a_number_is_sealed_and_stays_a_number():
    vault = Vault({"pin": "493817"})
    sealed = vault.seal({"pin": 493817})
    assert shown(sealed) == {"pin": "***"}
    assert vault.unseal(sealed) == {"pin": 493817}


def test_a_password_in_a_url_is_never_shown():
    assert shown("see https://ada:hunter2@db.test/x") == "see https://ada:***@db.test/x"


def succeeded(seq, stdout, **data):
    result = {"exit_code": 0, "stdout": stdout}
    return Event(seq, 0.0, EventType.ATTEMPT_SUCCEEDED, "step", {"result": result, **data})


def after_rotation(*events):
    old, new = Vault({"a": "old-secret"}), Vault({"a": "new-secret"})
    return [new.unseal_event(old.seal_event(event)) for event in events]


def test_a_sensitive_result_is_a_secret_to_later_events_and_replays_exactly():
    events = [succeeded(1, '{"token": "MINTED"}', sensitive=True), succeeded(2, "got MINTED")]
    sealed = list(map(Vault({}).seal_event, events))
    assert [shown_data(event)["result"]["stdout"] for event in sealed] == ["***", "got ***"]
    assert list(map(Vault({}).unseal_event, sealed)) == events


def test_a_result_that_held_a_rotated_secret_is_marked_unusable():
    held, clean = after_rotation(succeeded(1, "was old-secret"), succeeded(2, "plain"))
    assert "has changed" in held.data["result"]["incomplete"]["stdout"]
    assert clean == succeeded(2, "plain")


def test_an_echo_of_a_sensitive_result_that_held_a_rotated_secret_is_marked_unusable():
    _, echo = after_rotation(
        succeeded(1, "key old-secret", sensitive=True), succeeded(2, "key old-secret")
    )
    assert "stdout" in echo.data["result"]["incomplete"]


@pytest.mark.parametrize(
    ("type", "data"),
    [
        (EventType.STEP_STARTED, {"items": ["old-secret"]}),
        (EventType.STEP_STARTED, {"inputs": {"token": "old-secret"}}),
        (EventType.STEP_COMPLETED, {"outputs": {"token": "old-secret"}}),
    ],
)
def test_a_mask_never_stands_in_for_a_value_that_later_steps_use(type, data):
    with pytest.raises(ChangedSecretError):
        after_rotation(Event(1, 0.0, type, "step", data))


# What the build of commit 0407592 gave. Journals depend on it, so it must never be made afresh.
RELEASED = json.loads(Path(__file__).with_name("released_spellings.json").read_text())


@pytest.mark.parametrize("kind", RELEASED)
def test_a_token_stands_for_the_spelling_that_it_did_in_the_first_release(kind):
    """New spellings may only follow the released ones."""
    secret, token, released = (RELEASED[kind][key] for key in ("secret", "token", "spellings"))
    assert list(spellings(secret)[: len(released)]) == released
    vault = Vault({"KEY": secret})
    for number, spelling in enumerate(released):
        assert vault.unseal(re.sub(r":\d+:", f":{number}:", token, count=1)) == spelling


@pytest.mark.parametrize("width", [32, 60, 1000])
@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_secret_in_hex_is_masked_however_it_is_wrapped(width, ending, case):
    for length in range(4, 70):
        secret = ("zé-Key/9" * 9)[:length]
        digits = case((secret + ending).encode().hex())
        dump = "".join(f"{digits[at : at + width]}\n" for at in range(0, len(digits), width))
        vault = Vault({"KEY": secret})
        assert vault.mask(dump).replace("\n", "") == "***" + case(ending.encode().hex())
        assert Vault({"KEY": secret}).unseal(vault.seal(dump)) == dump


def test_vaults_with_the_same_secrets_keep_their_sensitive_values_apart():
    one, other = Vault({"TOKEN": "s3cret-of-both"}), Vault({"TOKEN": "s3cret-of-both"})
    one.add_sensitive("only-the-first")
    assert one.mask("s3cret-of-both only-the-first") == "*** ***"
    assert other.mask("s3cret-of-both only-the-first") == "*** only-the-first"
