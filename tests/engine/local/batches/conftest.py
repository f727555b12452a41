import json

import pytest


@pytest.fixture
def batch(cli):
    """Writes a saga and its rows, and returns the arguments that run them."""

    def batch(saga, rows, concurrency):
        inputs = {name: {} for name in rows[0]}
        file = cli.write(json.dumps({"inputs": inputs, **saga}))
        rows_file = cli.write("\n".join(map(json.dumps, rows)), "rows.jsonl")
        return ["run", file, "--batch", rows_file, "--concurrency", concurrency]

    return batch
