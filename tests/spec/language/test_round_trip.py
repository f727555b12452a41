"""Random JSON arrives equal, or its step fails by name, wherever it comes from and goes to."""

import csv
import json
import random
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.engine.hosted.temporal.fleet import Fleet, PatientCli
from tests.support.cli import Cli

CHARACTERS = [
    *"aZ0 \t\n\r\"'\\/%&=+#?,;$`\x00\x1b\x7f\x85\xa0é\u2028\u202e\ufeff\ufffd\uffff中😀\U0010ffff",
    *("e\u0301", "${{ 1 }}", "\r\n", "null", "1.10", "\\u0041"),
]
CHILD = """
    inputs: {given: {type: array}}
    steps: [{id: nothing, assert: true}]
    outputs: {given: "${{ inputs.given }}"}
"""
# Each value is in a mapping, so that as text it is always JSON.
SAGA = """
    inputs:
      api: {type: string, env: API}
      given: {type: array}
    steps:
      - {id: reply, http: {url: "${{ inputs.api }}/values"}}
      - {id: command, shell: cat values.json}
      - id: child
        saga: child.yaml
        with: {given: "${{ steps.reply.json + steps.command.json + inputs.given }}"}
      - id: each
        foreach: steps.child.given
        steps:
          - {id: wait, when: index == 0, approval: {}}
          - id: send
            http:
              url: ${{ inputs.api }}/sink
              query: {value: "${{ item }}"}
              json: ${{ item }}
          - id: keep
            shell: printf %s "$VALUE" > "env-$N"; cat > "stdin-$N"
            env: {VALUE: "${{ item }}", N: "${{ index }}"}
            stdin: ${{ item }}
    outputs: {all: "${{ steps.each | map(attribute='item') }}"}
"""


def random_text(luck):
    def character():
        code = luck.choice([luck.randrange(0xD800), luck.randrange(0xE000, 0x110000)])
        return chr(code) if luck.random() < 0.3 else luck.choice(CHARACTERS)

    return "".join(character() for _ in range(luck.randint(0, 12)))


def random_json(luck, depth=3):
    """As text, so that no library of ours or of Python's has had a say in its numbers."""

    def digits():
        return "".join(luck.choices("0123456789", k=luck.choice([1, 2, 18, 40])))

    def string():
        return json.dumps(random_text(luck), ensure_ascii=luck.random() < 0.5)

    whole = luck.choice(["", "-"]) + (digits().lstrip("0") or "7")
    match luck.randrange(8 if depth else 5):
        case 0:
            return luck.choice([whole, "9007199254740993", str(2**64), "true", "false", "null"])
        case 1:
            return f"{whole}.{digits()}" + luck.choice(["", "00"])
        case 2:
            return luck.choice(["0.00005", "-0.0", "1E+400", f"{whole}e-{luck.randint(1, 400)}"])
        case 3 | 4:
            return string()
        case 5:
            return f"[{','.join(random_json(luck, depth - 1) for _ in range(luck.randint(0, 5)))}]"
        case 6:
            pairs = (f'"{n}{string()[1:]}:{random_json(luck, depth - 1)}' for n in range(4))
            return f"{{{','.join(pairs)}}}"
    levels = luck.randint(1, 28)
    return "[" * levels + random_json(luck, depth - 1) + "]" * levels


def random_list(luck, count=2):
    values = (",".join(random_json(luck) for _ in range(8)) for _ in range(count))
    return f"""[{",".join(f'{{"v":[{value}]}}' for value in values)}]"""


def exactly(text):
    """It tells 1 from true and from 1.0, and 1.0 from 1.00."""
    return json.loads(
        text,
        parse_float=lambda digits: ("decimal", digits),
        parse_int=lambda digits: ("whole", Decimal(digits)),
    )


def start(cli, server, seed, source):
    """Runs up to the approval, by when every value is in the journal."""
    luck = random.Random(seed)
    reply, printed, given = (random_list(luck) for _ in range(3))
    server.on("GET /values", (200, reply, {"Content-Type": "application/json"}))
    cli.env["API"] = server.url
    cli.write(CHILD, "child.yaml")
    cli.write(SAGA)
    (cli.folder / "values.json").write_bytes(printed.encode())
    (cli.folder / "inputs.json").write_bytes(f'{{"given": {given}}}'.encode())
    (cli.folder / "rows.jsonl").write_bytes(f'{{"given": {given}}}\n'.encode())
    with (cli.folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["given"], [given]])
    options = {
        "option": ["-i", f"given={given}"],
        "file": ["--inputs", "inputs.json"],
        "jsonl": ["--batch", "rows.jsonl"],
        "csv": ["--batch", "rows.csv"],
    }[source]
    return options, [*exactly(reply), *exactly(printed), *exactly(given)]


def check_arrival(cli, server, report, wanted):
    sent = server.requests[1:]
    assert [exactly(request.body) for request in sent] == wanted
    queries = [parse_qs(urlsplit(request.path).query)["value"][0] for request in sent]
    assert list(map(exactly, queries)) == wanted
    for way in ("env", "stdin"):
        kept = [(cli.folder / f"{way}-{n}").read_bytes() for n in range(len(wanted))]
        assert list(map(exactly, kept)) == wanted
    assert exactly(report)["outputs"]["all"] == wanted


def move_and_finish(cli, other, server, seed, source):
    options, wanted = start(cli, server, seed, source)
    cli("run", "saga.yaml", *options, code=5)
    cli("export", "-o", "runs.jsonl", code=0)
    other("import", "runs.jsonl", code=0)
    run_id = json.loads((cli.folder / "runs.jsonl").read_bytes())["id"]
    check_arrival(cli, server, other("approve", run_id, "--json", code=0).stdout, wanted)


SOURCES = ("option", "csv", "file", "jsonl")


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))]
)
def test_through_sqlite_and_an_export(cli, server, seed):
    other = Cli(cli.folder, cli.folder / "other.db")
    move_and_finish(cli, other, server, seed, SOURCES[seed % 4])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [20, 21])
def test_through_postgresql_and_an_export(tmp_path, postgres, server, seed):
    first, second = (Cli(tmp_path, postgres.new_database()) for _ in range(2))
    move_and_finish(first, second, server, seed, SOURCES[seed % 4])


@pytest.mark.slow
def test_through_temporal_and_a_new_worker(tmp_path, temporal, server):
    cli = PatientCli(tmp_path)
    fleet = Fleet(cli, temporal.address)
    try:
        options, wanted = start(cli, server, 30, "option")
        # What the workflow itself works out must be the same when it is replayed.
        check = (
            "step.started_at | in_zone('Asia/Tokyo') is match('.*[+]09:00') and 0.1 + 0.2 == 0.3"
        )
        cli.write(
            SAGA.replace(
                "      - id: child", f"      - id: a\n        assert: {check}\n      - id: child"
            )
        )
        worker = fleet.worker()
        run_id = cli("run", "saga.yaml", "--json", *options, code=5).json["id"]
        worker.stop()
        fleet.worker()
        check_arrival(cli, server, cli("approve", run_id, "--json", code=0).stdout, wanted)
    finally:
        fleet.stop()
        cli.stop()


@pytest.mark.parametrize("source", ["reply", pytest.param("command", marks=pytest.mark.slow)])
def test_bare_text_arrives_equal_or_fails_its_step(cli, server, source):
    luck = random.Random(source)
    texts = [
        "a\0b",
        "\ud800",
        "a\udc80",
        "\udfff\ud83d",
        "",
        " a \n",
        *(random_text(luck) for _ in range(4)),
    ]
    server.on("GET /values", (200, json.dumps(texts)))
    cli.write(json.dumps(texts), "values.json")
    result = cli.run(
        """
        inputs: {api: {type: string}}
        vars: {at: "${{ inputs.api }}/${{ index }}"}
        steps:
          - {id: reply, http: {url: "${{ inputs.api }}/values"}}
          - {id: command, shell: cat values.json}
          - id: each
            foreach: steps.SOURCE.json
            on_failure: continue
            parallel:
              - {id: json, http: {url: "${{ vars.at }}/json", json: ["${{ item }}"]}}
              - {id: body, http: {url: "${{ vars.at }}/body", body: "${{ item }}"}}
              - {id: query, http: {url: "${{ vars.at }}/query", query: {v: "${{ item }}"}}}
              - {id: url, http: {url: "${{ vars.at }}/url?v=${{ item }}"}}
              - id: env
                shell: printf %s "$V" > "env-$N"
                env: {V: "${{ item }}", N: "${{ index }}"}
              - {id: stdin, exec: [tee, "stdin-${{ index }}"], stdin: "${{ item }}"}
        """.replace("SOURCE", source),
        "-i",
        f"api={server.url}",
        code=0,
    )
    arrived = {}
    for request in server.requests[1:]:
        url = urlsplit(request.path)
        _, index, way = url.path.split("/")
        if way in ("json", "body"):
            value = request.json[0] if way == "json" else as_read(request.body)
        else:
            value = parse_qs(url.query, keep_blank_values=True, errors="surrogateescape")["v"][0]
        arrived[f"each[{index}].{way}"] = value
    for path in (*cli.folder.glob("env-*"), *cli.folder.glob("stdin-*")):
        way, index = path.name.split("-")
        arrived[f"each[{index}].{way}"] = as_read(path.read_bytes())
    steps = {step["id"]: step for step in result.json["steps"]}
    for index, text in enumerate(texts):
        for way in ("json", "body", "query", "url", "env", "stdin"):
            name = f"each[{index}].{way}"
            if name in arrived:
                assert arrived[name] == text, name
            else:
                assert steps[name]["status"] == "failed", name
                assert steps[name]["error"], name
                assert ("\0" in text and way == "env") or index in (1, 2, 3), steps[name]


def as_read(content):
    return content.decode(errors="surrogateescape")
