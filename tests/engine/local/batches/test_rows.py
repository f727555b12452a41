import json
import subprocess

import pytest

from sagactl.engine.batch import CheckedRows
from sagactl.engine.run import ReadySaga
from sagactl.errors import UsageError
from sagactl.spec.inputs import rows as rows_module
from sagactl.spec.loader import load_saga

SAGA = b"""
inputs:
  full_name: {type: string}
  zip: {type: string, default: "0"}
  nights: {type: integer, minimum: 1, default: 2}
  price: {type: number, default: 0}
  vip: {type: boolean, default: false}
steps: [{id: a, shell: "true"}]
"""
CLEAN = "full_name,zip,nights,price,vip\nZoë,01234,3,1.5,true\nBo,,,,\n"
EXPECTED = [
    '{"full_name":"Zo\\u00eb","zip":"01234","nights":3,"price":1.5,"vip":true}',
    '{"full_name":"Bo","zip":"0","nights":2,"price":0,"vip":false}',
]


@pytest.fixture
def read(tmp_path):
    def read(content, saga=SAGA, **texts):
        file = tmp_path / "rows"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        rows = CheckedRows(str(file), ReadySaga(load_saga("saga.yaml", saga)[0]), {}, texts)
        read.notes = [note.partition("rows:")[2] for note in rows.notes]
        return [run.inputs for run in rows.runs(1)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace("true", "TRUE"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , ").replace("full_name", "Full Name").replace("zip", "ZIP"),
        "\n,,,,\n" + CLEAN.replace("Bo,,,,", "\n,,,,\nBo,,,,") + ",,,,\n\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("Bo,", "\ufeff" + CLEAN.partition("\n")[0] + "\nBo,"),
        '{"full_name": "Zoë", "zip": "01234", "nights": 3.0, "price": 1.5, "vip": true}\r\n'
        '\n{"full_name": "Bo"}',
    ],
)
def test_rows_read_the_same_however_they_were_saved(read, content):
    assert read(content) == EXPECTED


def test_a_quoted_cell_keeps_its_delimiters_quotes_and_line_breaks(read):
    [inputs] = read('full_name\r\n"a, ""b""\r\nc"\r\n')
    assert '"a, \\"b\\"\\nc"' in inputs


def test_an_input_on_the_command_line_serves_rows_without_their_own(read):
    first, second = read(CLEAN, nights="9")
    assert '"nights":3' in first
    assert '"nights":9' in second


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("full_name,nihgts\nBo,1\n", ":1: column 2: .* 'nihgts'; did you mean 'nights'"),
        ("Guests\nBo\n", ":1: no row near the top is a header; add one that names inputs"),
        ("full_name,Full_Name\nA,B\n", "'Full_Name' is there twice"),
        ("full_name,nights\nA,0\n\n,x\n", ":2: column nights: 0 is less.*\n.*:4: column full_name"),
        ("full_name\nLovelace, Ada\n", ":2: column 2 has no name"),
        ('full_name\nA\n"Bo\nCy\n', ":3: .*quotation mark"),
        ("full_name;price\nA;1.234\n", ":2: column price: '1.234' could have decimals or thous"),
        (CLEAN.encode("cp1252"), ":2: this is not UTF-8"),
        (CLEAN.encode("utf-16"), ":1: this is not UTF-8"),
        ('{"full_name": "A"}\n{"full_name": 7}\n{nope}\n', ":2: column full_name.*\n.*:3: Expect"),
        ('{"full_name": "A", "full_name": "B"}\n', "'full_name' is given twice"),
        ('[{"full_name": "A"}]\n', "one JSON object on each line"),
        ('[\n  {\n    "full_name": "A"\n  }\n]\n', ":1: write one whole JSON object on each line$"),
        ("full_name\n" + "x" * 2**20 + "\n", ":2: the line is over the limit"),
        ('// guests\n{"full_name": "A"}\n', ":1: JSON Lines .* delete what is above line 2"),
        ("full_name\nA\0\n", ":2: .*NUL"),
        ("full_name\n", "has no rows"),
        ("", "has no rows"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_file_is_refused_with_the_line_and_column(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_two_rows_cannot_share_a_key(read):
    with pytest.raises(UsageError, match=":4: key 'A' is that of line 2"):
        read("full_name\nA\nB\nA\n", saga=SAGA + b"key: ${{ inputs.full_name }}")


def saga_of(**schemas):
    return json.dumps({"inputs": schemas, "steps": [{"id": "a", "shell": "true"}]}).encode()


INTEGER, NUMBER, TEXT = {"type": "integer"}, {"type": "number"}, {"type": "string"}
DATE, MOMENT = TEXT | {"format": "date"}, TEXT | {"format": "date-time"}


@pytest.mark.parametrize(
    ("schema", "cell", "stored"),
    [
        (INTEGER, "9007199254740993.0", "9007199254740993"),
        (INTEGER, "1.23457E+5", "123457"),
        (INTEGER, "1,234,567", "1234567"),
        (NUMBER, "0.1000000000000000055511", "0.1000000000000000055511"),
        (NUMBER, "19.90", "19.90"),
        (NUMBER, "1.5E+17", "1.5E+17"),
        (NUMBER, "1,234.50", "1234.50"),
        (NUMBER, "1.234,50", "1234.50"),
        (NUMBER, "1\xa0234,5", "1234.5"),
        (NUMBER, "\N{MINUS SIGN}7.25", "-7.25"),
        (TEXT, "Total", '"Total"'),
        (TEXT, "15 Jan 2027", '"15 Jan 2027"'),
        (DATE, "15 Jan 2027", '"2027-01-15"'),
        (DATE, "March 4, 2027", '"2027-03-04"'),
        (DATE, "2027/01/15", '"2027-01-15"'),
        (DATE, "2027/03/04", '"2027-03-04"'),
        (DATE, "15.01.2027", '"2027-01-15"'),
        (DATE, "1/15/2027", '"2027-01-15"'),
        (DATE, "2027-03-04 00:00:00", '"2027-03-04"'),
        (MOMENT, "2027-03-04 10:00:00+02", '"2027-03-04T10:00:00+02:00"'),
    ],
)
def test_a_cell_is_read_exactly_in_the_forms_that_mean_one_thing(read, schema, cell, stored):
    assert read(f'x\n"{cell}"\n', saga_of(x=schema)) == [f'{{"x":{stored}}}']


@pytest.mark.parametrize(
    ("schema", "cell", "message"),
    [
        (INTEGER, "1.23457E+17", "may have lost digits; write out every digit"),
        ({"type": ["integer", "null"]}, "1E+11", "may have lost digits"),
        (TEXT, "1.23457E+17", "may have lost digits"),
        (TEXT, "#N/A", "a spreadsheet's error"),
        (NUMBER, "1,200", "write 1200 or 1.2000"),
        (NUMBER, "NaN", "NaN is not a number"),
        ({"type": "array"}, "[1, NaN]", "NaN is not JSON"),
        (DATE, "03/04/2027", "write 2027-03-04 or 2027-04-03"),
        (DATE, "15-Jan-27", "write it like 2030-01-31"),
        (DATE, "Jan 2027", "is not a 'date'"),
        (DATE, "15 Jan", "is not a 'date'"),
        (DATE, "46402", "is not a 'date'"),
        (DATE, "2027/01/15 23:30", "is not a 'date'"),
        (MOMENT, "2027-03-04 10:00:00", "write it like 2030-01-31T02:00:00Z"),
    ],
)
def test_a_cell_that_lost_its_value_or_could_mean_two_is_refused(read, schema, cell, message):
    with pytest.raises(UsageError, match=f":2: column x: .*{message}"):
        read(f'x\n"{cell}"\n', saga_of(x=schema))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("full_name\nBo\n(1 row)\n", r":3: '\(1 row\)' is not a row; delete the line"),
        ("full_name,zip\nBo,1\nCy,2\n(2 rows)\n", ":4: .* is not a row"),
        ("full_name\n-------\nBo\n", ":2: .* is not a row"),
        ("```csv\nfull_name\nBo\n```\n", ":4: .* is not a row"),
        ("full_name,zip,nights\nBo\nCy,1,2\n", ":2: the row ends after 1 of 3 cells.*add ',,'"),
        ("full_name,nights\nBo,1\nTotal,1\n", ":3: 'Total' looks like a row of totals"),
        ("full_name,Remarks\nLovelace, Ada,\n", ":2: column 3 has no name"),
        ("full_name,Remarks\nBo,\n,checked\n", ":3: only ignored columns"),
        ("full_name,Price (EUR)\nBo,1\n", ":1: column 2: .*did you mean 'price'"),
        ("full_name,ZipCode\nBo,1\n", ":1: column 2: .*did you mean 'zip'"),
        ("Guests\nful_name,zip\nBo,1\n", ":2: column 1: .*did you mean 'full_name'"),
        ("zip,north\nfull_name,zip\nBo,1\n", ":1: this or line 2 could be the header"),
        ('{"full_name": "A", "price": NaN}', ":1: NaN is not JSON"),
        ('{"full_name": "A", "price": 1%s}' % ("0" * 1000), ":1: column price: .*1,000 digits"),
        ('{"full_name": "A", "price": 1%s}' % ("0" * 5000), ":1: .*1,000 digits"),
        ('{"full_name": %s}' % ("[" * 200_000), ":1: .*limit of 100 levels"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_is_not_a_whole_row_starts_no_run(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_a_title_and_other_columns_are_ignored_by_name(read):
    table = CLEAN.replace(",", ";").replace("\n", ";Remarks\n")
    assert read(f"[Draft] Guests, by day, in May\n\n{table}") == EXPECTED
    assert read.notes == [
        "1: ignored, above the header: [Draft] Guests, by day, in May",
        "3: ignored, as the saga has no such input: 'Remarks'",
    ]


@pytest.mark.parametrize("extra", [[], ["--dry-run"]])
def test_the_command_says_what_it_ignored(cli, extra):
    (cli.folder / "saga.yaml").write_bytes(SAGA)
    (cli.folder / "rows.csv").write_text("Guests\nfull_name,Remarks\nBo,late\n")
    result = cli("run", "saga.yaml", "--batch", "rows.csv", *extra)
    assert result.returncode == 0
    assert "rows.csv:2: ignored, as the saga has no such input: 'Remarks'" in result.stderr


@pytest.mark.parametrize(("top", "row"), [("nights\n", "x\n"), ("", "{}\n")])
def test_too_many_rows_are_refused_before_any_is_checked(read, top, row):
    with pytest.raises(UsageError, match="over the limit of 1,000,000 rows"):
        read(top + row * 1_000_001)


def test_only_rows_count_towards_the_limit(read, monkeypatch):
    monkeypatch.setattr(rows_module, "MAX_ROWS", 2)
    assert read('Guests\nfull_name,zip\n\n,\n"A\nB",1\nfull_name,zip\nC,2\n')[1:] == [
        '{"full_name":"C","zip":"2","nights":2,"price":0,"vip":false}'
    ]


def test_blank_cells_and_a_joined_files_header_do_not_count_either(read, monkeypatch):
    monkeypatch.setattr(rows_module, "MAX_ROWS", 2)
    assert len(read("full_name,zip\nA,1\n\t,\xa0\n\ufefffull_name,zip\nC,2\n")) == 2


@pytest.mark.parametrize("size", range(1, 12))
def test_where_a_block_ends_changes_no_row_and_no_line_number(read, monkeypatch, size):
    text = 'full_name,zip\r\n"A\r\nB",1\r\n\r\nZo\u2028e,2\rD,3\n'
    whole = read(text)
    monkeypatch.setattr(rows_module, "_BLOCK_CHARS", size)
    assert read(text) == whole
    assert len(whole) == 3
    with pytest.raises(UsageError, match=":7: this is not UTF-8"):
        read(text + "E\0,4\n")


@pytest.fixture
def piped():
    def rows_from(script):
        inputs = load_saga("saga.yaml", SAGA)[0].inputs
        with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE) as writer:
            yield from rows_module.read_rows(f"/dev/fd/{writer.stdout.fileno()}", inputs, [])

    return rows_from


@pytest.mark.parametrize("script", ["echo nights; yes 1", "yes {}"])
def test_an_endless_pipe_is_refused_before_its_first_row(piped, monkeypatch, script):
    monkeypatch.setattr(rows_module, "MAX_ROWS", 1000)
    with pytest.raises(UsageError, match="over the limit of 1,000 rows"):
        next(piped(script))


def test_a_pipe_that_is_longer_than_its_copy_loses_no_row(piped, monkeypatch):
    monkeypatch.setattr(rows_module, "MAX_ROWS", 2)
    rows = piped(r"""printf 'full_name\r\nA\r\n\n\n\n"B\nC"'""")
    assert [(row.line, row.texts["full_name"]) for row in rows] == [(2, "A"), (6, "B\nC")]
