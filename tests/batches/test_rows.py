import pytest

from sagactl.errors import UsageError
from sagactl.runtime.batch import CheckedRows
from sagactl.runtime.run import NewRuns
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
        rows = CheckedRows(str(file), NewRuns(load_saga("saga.yaml", saga)[0]), {}, texts)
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
        "\n,,,,\n" + CLEAN.replace("Bo,,,,", "\n,,,,\nBo") + ",,,,\n\n",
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
        ("Guests\nfull_name\nBo\n", ":1: column 1: .*the first row must name inputs"),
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
