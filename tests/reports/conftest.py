import pytest

from tests.support.cli import Cli

# `mode` picks the ending: ok completes, fail is compensated, jam is stuck until `mended` exists.
_SHOP = """
name: shop
inputs:
  who: {type: string, default: ada}
  mode: {type: string, default: ok}
steps:
  - id: reserve
    shell: echo "$SAGA_IDEMPOTENCY_KEY $TRACEPARENT" >> calls
    compensate:
      shell: |
        [ "$INPUT_MODE" != jam ] || [ -e mended ] || { echo "Ledger 100% locked" >&2; exit 1; }
        echo "$SAGA_IDEMPOTENCY_KEY" >> undone
    compensation_retry: {attempts: 1}
  - id: pack
    foreach: [a, b]
    shell: test "$ITEM$SAGA_ATTEMPT" != a1
    env: {ITEM: "${{ item }}"}
    retry: {backoff: 1ms}
  - id: charge
    shell: |
      [ "$INPUT_MODE" = ok ] || { echo "declined $INPUT_WHO" >&2; exit 1; }
"""


@pytest.fixture
def shop(cli):
    """Runs the saga above with these inputs, and returns its report."""
    file = cli.write(_SHOP)

    def run(mode="ok", *arguments, **options):
        code = {"ok": 0, "fail": 3, "jam": 4}[mode]
        return cli(
            "run", file, "--json", "-i", f"mode={mode}", *arguments, code=code, **options
        ).json

    return run


@pytest.fixture
def other(tmp_path_factory):
    """Another machine: a folder and a journal of its own."""
    cli = Cli(tmp_path_factory.mktemp("other"))
    yield cli
    cli.stop()
