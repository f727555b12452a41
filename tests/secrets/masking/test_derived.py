"""What expressions make of a secret is masked, and later steps get it exactly."""

import json
from base64 import b64encode

import pytest

from sagactl.core.identity import Identity
from sagactl.core.plan import ExpressionError
from sagactl.core.state import RunState
from sagactl.core.values.names import RunNames
from sagactl.secrets.masking.vault import ChangedSecretError, Vault
from sagactl.spec.compiler import compile_plan
from sagactl.spec.language.expressions import expression
from tests.secrets.masking.test_in_runs import inspections, stored_bytes
from tests.support.processes import HELD, held_pid, kill, let_go

CREDS = json.dumps({"token": "qzjxkv-one", "user": "deployer", "tls": True, "pin": 90210})
SECRETS = {"CREDS": CREDS, "PAIR": "wqzj:xkvw", "CODED": b64encode(b"zjxkvq-two").decode()}


def evaluated(source):
    plan = compile_plan(
        {"/s.yaml": {"name": "s", "steps": [{"id": "a", "sleep": "1s"}]}}, "/s.yaml"
    )
    state = RunState(plan, Identity("0" * 12, "0" * 32, None), {"team": "billing"})
    vault = Vault(SECRETS)
    return expression(source)(RunNames(state, vault.secrets, state.root)), vault


@pytest.mark.parametrize(
    ("source", "echo", "masked"),
    [
        ("(secrets.CREDS | fromjson).token", "qzjxkv-one deployer", "*** deployer"),
        ("(secrets.CREDS | fromjson).pin", "pin 90210", "pin ***"),
        ("secrets.CREDS | fromjson", "token qzjxkv-one True", "token *** True"),
        ("secrets.PAIR.split(':')", "xkvw or wqzj", "*** or ***"),
        ("secrets.PAIR[5:]", "xkvw", "***"),
        ("secrets.PAIR | upper", "WQZJ:XKVW", "***"),
        ("secrets.CODED | b64decode", "zjxkvq-two", "***"),
        ("secrets.CREDS | regex_search('q[a-z]+')", "qzjxkv", "***"),
        ("secrets['PA' ~ 'IR'] | upper", "WQZJ:XKVW", "***"),
        ("'Bearer ' ~ (secrets.CREDS | fromjson).token", "Bearer qzjxkv-one", "Bearer ***"),
        ("('a:' ~ (secrets.CREDS | fromjson).token) | b64encode", "qzjxkv-one", "***"),
        ("inputs.team ~ '/' ~ secrets.PAIR", "billing/wqzj:xkvw", "billing/***"),
        ("inputs.team if secrets.PAIR else 'other'", "billing other", "billing other"),
        ("(inputs.team | upper) if secrets.PAIR else ''", "BILLING", "BILLING"),
        ("(secrets.CREDS | fromjson).tls | tojson", "true", "true"),
        ("secrets.PAIR[:2]", "wq", "wq"),
    ],
)
def test_a_derived_text_is_masked_and_opens_only_with_its_source(source, echo, masked):
    _, vault = evaluated(source)
    assert vault.mask(echo) == masked
    sealed = vault.seal(echo)
    assert Vault(SECRETS).unseal(sealed) == echo
    if masked != echo:
        with pytest.raises(ChangedSecretError):
            Vault(dict.fromkeys(SECRETS, "rotated")).unseal(sealed)


@pytest.mark.parametrize(
    "source",
    [
        "{'a': 1}[secrets.PAIR.split(':')[1]]",
        "[1][(secrets.CREDS | fromjson).pin]",
        "[1][(secrets.CREDS | fromjson).pin + 0.5]",
        "('{' ~ secrets.PAIR[5:] ~ '}').format()",
    ],
)
def test_an_error_quotes_no_piece_of_a_secret(source):
    with pytest.raises(ExpressionError) as error:
        evaluated(source)
    assert "***" in str(error.value)
    assert "xkvw" not in str(error.value)
    assert "90210" not in str(error.value)


@pytest.mark.slow
def test_derived_texts_pass_through_loops_children_and_processes_and_never_show(cli):
    cli.write("wqzjone wqzjtwo", "words")
    child = """
        inputs: {word: {type: string}}
        steps: [{id: say, shell: 'echo "$INPUT_WORD" | tee -a log'}]
        outputs: {loud: "${{ inputs.word | upper }}"}
    """
    cli.write(child, "child.yaml")
    saga = """
        steps:
          - {id: make, shell: cat words, sensitive: true}
          - id: each
            foreach: steps.make.stdout.split()
            exec: [sh, -c, 'echo "$0" | tee -a log', "${{ item | upper }}"]
          - {id: child, saga: child.yaml, with: {word: "${{ (secrets.CREDS | fromjson).token }}"}}
          - id: quiet
            shell: cat > kept
            stdin: ${{ secrets.CREDS | replace('qzj', 'jzq') | regex_search('jzq[a-z]+') }}
          - {id: nap, sleep: 1ms}
          - id: later
            shell: cat kept; cat | tee -a log
            stdin: ${{ steps.child.loud }} ${{ steps.each[1].stdout }}
    """
    env = {"CREDS": CREDS}
    said = cli.run(saga, "--max-wait", "0s", code=5, env=env).output
    said += cli("resume", "last", code=0, env=env).output
    said += inspections(cli) + cli("export", code=0).stdout
    assert cli.lines("log") == ["WQZJONE", "WQZJTWO", "qzjxkv-one", "QZJXKV-ONE WQZJTWO"]
    assert cli.lines("kept") == ["jzqxkv"]
    assert "xkv" not in said.lower()
    assert "wqzj" not in said.lower()
    assert "derived" not in inspections(cli).replace(str(cli.folder), "")
    for trace in (b"qzjxkv", b"QZJXKV", b"jzqxkv", b"WQZJ"):
        assert trace not in stored_bytes(cli)


def test_the_parts_of_an_echoed_secret_that_is_read_as_json_are_masked(cli):
    saga = """
        secrets: [CREDS]
        steps:
          - {id: echo, shell: echo "$CREDS"}
          - {id: use, shell: tee log, stdin: "${{ steps.echo.json.token }}"}
    """
    assert "qzjxkv" not in cli.run(saga, env=SECRETS, code=0).output
    assert cli.lines("log") == ["qzjxkv-one"]
    assert b"qzjxkv" not in stored_bytes(cli)


@pytest.mark.slow
def test_an_adopted_commands_derived_text_is_masked(cli):
    step = {"id": "a", "shell": f"echo is $T; {HELD}", "env": {"T": "${{ secrets.PAIR | upper }}"}}
    process = cli.start("run", cli.write(json.dumps({"steps": [step]})), env=SECRETS)
    held_pid(cli)
    kill(process)
    let_go(cli)
    assert "is ***" in cli("resume", "last", code=0, env=SECRETS).output
    assert b"XKVW" not in stored_bytes(cli)
