"""Whatever `history ID` prints of a run finds it, alike in a journal and among fetched runs."""

import json
import os
import random
import re

import pytest

from sagactl.core.values.model import Number, from_json, to_json, to_readable_json
from sagactl.core.values.stored_text import loaded
from sagactl.engine.hosted.source import FetchedRuns
from sagactl.engine.local.source import JournalSource
from sagactl.journal.reader import Reader
from sagactl.journal.search.filters import Filters
from tests.engine.test_contract import place as place
from tests.support.cli import Cli, wait_until

pytestmark = pytest.mark.slow

FLEET = """
    name: fleet
    inputs:
      who: {type: string}
      amount: {type: number}
      hosts: {type: array}
      address: {type: object}
      order: {type: string}
      bad: {type: integer}
      jams: {type: boolean}
      said: {type: string}
    key: ${{ inputs.order }}/a
    defaults: {compensation_retry: {attempts: 1}}
    steps:
      - id: reserve
        exec: ["true"]
        compensate:
          shell: test $INPUT_JAMS = false || { echo "no ledger of $INPUT_WHO" >&2; exit 7; }
      - id: fleet
        foreach: ${{ inputs.hosts + ['spare ' ~ inputs.order] }}
        steps:
          - id: check
            shell: test $AT != $INPUT_BAD || { printf %s "$INPUT_SAID" >&2; exit 1; }
            env: {AT: "${{ index }}"}
            compensate: none
            atomic: true
      - {id: small, assert: inputs.amount < 700}
    outputs: {receipt: "R ${{ inputs.who }}"}
"""
PIECES = [
    *'web Ada@Example.COM ÉCOLE Straße 東京 100% a_b (eu) [1] {x} it\'s "so" k=v x: 007'.split(),
    *("C:\\new", "  ", "\t", "\n", "\x1b[31m", "\u202e", "https://me:hunter2@db/", "long" * 12),
]
RUNS, SEED = 14, os.environ.get("SAGACTL_SEED", "0")


@pytest.fixture(params=["sqlite", "postgres"])
def cli(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    is_file = request.param == "sqlite"
    cli = Cli(tmp_path, None if is_file else request.getfixturevalue("postgres").new_database())
    yield cli
    cli.stop()


@pytest.fixture
def source(cli):
    """Opened once there are runs. Each search also checks that fetched runs give the same."""

    class Source(JournalSource):
        def ids(self, text=None, **others):
            filters = Filters(text=text, **others)
            found = [record.id for record, _ in self.search(filters, 0)]
            assert [record.id for record, _ in self.fetched.search(filters, 0)] == found, filters
            return found

    def open_it():
        opened.append(source := Source(Reader.open(str(cli.journal))))
        source.runs = [source.inspect(record) for record, _ in source.search(Filters(), 0)]
        whole = {run.record.id: (run, list(map(loaded, run.events))) for run in source.runs}
        source.fetched = FetchedRuns("a service", whole)
        return source

    opened = []
    yield open_it
    for source in opened:
        source.close()


def random_row(chance, line):
    def text():
        """It starts like no other."""
        pieces = chance.choices(PIECES, k=chance.randint(0, 3))
        return chance.choice(["", " "]).join([f"Q{chance.getrandbits(40):x}", *pieces])

    def number():
        return Number(f"{chance.randrange(1000)}.{chance.randrange(10**6)}{chance.choice('05')}")

    return {
        "who": text(),
        "amount": number(),
        "hosts": [chance.choice([text, text, number])() for _ in range(chance.randint(1, 3))],
        "address": {"city": text(), "lines": [text()]},
        "order": text(),
        "bad": line % 4 - 2,
        "jams": line % 3 == 0,
        "said": "\n".join(text() for _ in range(chance.randint(1, 3))),
    }


def pastes(printed):
    """Each with its kind, and whether no other run has it."""
    for line in printed.splitlines():
        cells = re.split(r"\s\s+", line.strip(), maxsplit=1)
        if cells[0] in ("run", "trace", "key", "receipt:"):
            yield from ((cells[0], text, True) for text in (line, cells[1]))
        elif cells[0] == "inputs":
            yield from (("inputs", text, True) for text in (line, cells[1]))
            inputs = from_json(re.sub(r"\\x(..)", r"\\u00\1", cells[1]))
            for name in ("who", "amount", "hosts", "address"):
                value = to_readable_json(inputs[name])
                yield from (("input", text, True) for text in (value, f'"{name}": {value},'))
            for value in (inputs["who"], *inputs["hosts"], *inputs["address"]["lines"]):
                yield "part", str(value).swapcase().replace("\\X", "\\x"), False
        elif cells[0] in ("failed:", "stuck:"):
            yield from ((cells[0], text, False) for text in (line, cells[1]))
        elif item := re.match(r"  (fleet\[\d\]\S* \((.*)\))  +[a-z]+", line):
            yield from (("item", text, True) for text in (item[1], item[2]))
        elif key := re.search(r"\(key (\S+)\)$", line):
            yield from (("call", text, True) for text in (line, key[1]))
        elif error := re.search(r"  (?:attempt failed|failed|stuck|run stops [a-z ]+): (.*)", line):
            yield from (("error", text, False) for text in (line, error[0], error[1]))


def test_whatever_history_prints_of_random_runs_finds_them(cli, source):
    chance = random.Random(SEED)
    rows = [random_row(chance, line) for line in range(RUNS)]
    cli("run", cli.write(FLEET), "--batch", cli.write("\n".join(map(to_json, rows)), "rows.jsonl"))
    journal, kinds = source(), set()
    assert {str(run.status) for run in journal.runs} == {"completed", "compensated", "stuck"}
    for run in journal.runs:
        printed = cli("history", run.record.id, code=0).stdout
        row = rows[run.record.line - 1]
        said = row["said"].split("\n") if row["bad"] >= 0 else []
        lines = [("said", line, False) for line in said if "Q" in line]
        for kind, text, is_its_own in {*pastes(printed), *lines}:
            found = journal.ids(text)
            assert found == [run.record.id] if is_its_own else run.record.id in found, (kind, text)
            kinds.add(kind)
    assert len(kinds) == 13, kinds


def test_near_misses_find_nothing_and_the_input_filter_is_exact(cli, source):
    saga = """
        inputs: {version: {type: string}, amount: {type: number}, hosts: {type: array}}
        steps:
          - {id: fleet, foreach: "${{ inputs.hosts }}", exec: ["false"], compensate: none}
    """
    rows = [("1.1", Number("250.50"), ["Web07"]), ("1.10", 20, ["web08"])]
    lines = (to_json(dict(zip(("version", "amount", "hosts"), row, strict=True))) for row in rows)
    cli("run", cli.write(saga), "--batch", cli.write("\n".join(lines), "rows.jsonl"), code=3)
    journal = source()
    second, first = ([run.record.id] for run in journal.runs)
    for text, wanted in {
        "1.1": first,
        "1.10": second,
        "250.50": first,
        "amount=250.5": first,
        "2e1": second,
        "version=20": [],
        "hosts=WEB07": first,
        "web0": [],
        "fleet[0] (web08): exit 1": second,
        "fleet[0] (web09): exit 1": [],
        '{"version": "1.1", "amount": 20}': [],
    }.items():
        assert journal.ids(text) == wanted, text
    for name, text, wanted in (
        ("amount", "250.50", first),
        ("amount", "20.0", second),
        ("version", "1.10", second),
        ("hosts", '["Web07"]', first),
        ("hosts", '["web07"]', []),
        ("hosts", "web08", []),
    ):
        assert journal.ids(inputs=((name, text),)) == wanted, text


def test_questions_answers_and_the_values_in_items_find_their_run(cli, source):
    saga = """
        inputs: {tag: {type: string}}
        steps:
          - {id: mint, shell: 'echo "[{\\"k\\": \\"minted-$((6*7))-pass\\"}]"', sensitive: true}
          - {id: keys, foreach: steps.mint.json, assert: "true"}
          - id: each
            foreach: [{name: "alpha-${{ inputs.tag }}", ports: "${{ range(700, 720) | list }}"}]
            assert: "true"
          - {id: ok, approval: {prompt: "Ship ${{ inputs.tag }}", timeout: 4h}}
    """
    runs = {tag: cli.run(saga, "-i", f"tag={tag}", code=5).json["id"] for tag in "ab"}
    cli("approve", runs["a"], "--note", "fine by me: a", code=0)
    cli("reject", runs["b"], "--note", "not by me")
    journal = source()
    for tag, run in runs.items():
        printed = cli("history", run).stdout
        lines = [*re.finditer(r"(?m)^.*  ((?:asks|\w+ by \S+): .*)", printed)]
        assert len(lines) == 2, printed
        for text in (f"alpha-{tag}", *(line[part] for line in lines for part in (0, 1))):
            assert journal.ids(text) == [run], text
    assert [len(journal.ids(text)) for text in ("708", "709", "minted-42-pass")] == [2, 0, 0]


def test_no_secret_and_no_sensitive_result_is_indexed(cli, source):
    saga = """
        inputs: {given: {type: array}}
        secrets: [TOKEN]
        steps:
          - {id: mint, shell: 'echo "[\\"minted-$((6*7))-pass\\"]"', sensitive: true}
          - id: each
            foreach: ${{ steps.mint.json + inputs.given }}
            shell: printf 'first %s\\n%3000s\\nlast %s\\n^\\n' "$IT" x "$TOKEN" >&2; false
            env: {IT: "${{ item }}"}
            on_failure: continue
          - id: leaks
            shell: printf 'private-%s\\nbye\\n' words >&2; false
            sensitive: true
            on_failure: continue
        outputs: {minted: "${{ steps.mint.json[0] }}"}
    """
    given = json.dumps(["s3cret-token", "pg://me:url-password@db"])
    run = cli.run(saga, "-i", f"given={given}", env={"TOKEN": "s3cret-token"}, code=0).json
    journal = source()
    for text in ("s3cret-token", "minted-42-pass", "private-words", "url-password", "s3cret"):
        assert journal.ids(text) == [], text
    for text in ("first ***", "last ***", "each[2] (pg://me:***@db): exit 1: ^"):
        assert journal.ids(text) == [run["id"]], text
    assert journal.ids("pg://me:url-password@db") == journal.ids("pg://me:a-guess@db")
    with Reader.open(str(cli.journal)) as reader:
        texts = str(reader.rows("SELECT text FROM errors"))
    assert not re.search("s3cret|minted-42|private-words|url-password", texts)


@pytest.mark.parametrize("place", ["temporal"], indirect=True)
def test_a_run_on_temporal_is_found_by_the_same(place):
    inputs = {"who": "Ada@Example.com", "amount": Number("250.50"), "hosts": ["web07"], "bad": 0}
    inputs |= {"address": {}, "order": place.unique, "jams": False, "said": "ERROR:  no such\n^"}
    saga = place.cli.write(FLEET.replace("name: fleet", f"name: s{place.unique}"))
    run = place.start(saga, inputs)
    wait_until(lambda: place.history(saga=f"s{place.unique}"), timeout=60)
    for text in ("250.50", "ada@example.com", "fleet[0].check (web07): exit 1", "ERROR:  no such"):
        found = place.cli("history", "--saga", f"s{place.unique}", "--find", text, "--json").json
        assert [each["id"] for each in found] == [run.id], text
