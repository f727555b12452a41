"""Replacements and dates that could be read in two ways, in new runs and in those of 0.2.0."""

import sqlite3
from contextlib import closing

import pytest

from sagactl.core.plan import ExpressionError
from tests.spec.language.test_library import table, value_of

# Jinja reads `\g` with Python's own codec, which keeps it but warns.
pytestmark = pytest.mark.filterwarnings("ignore:invalid escape sequence")
LA = "'America/Los_Angeles'"
REPLACEMENTS = table(r"""
    'host=old' | regex_replace('(host=).*', '\g<1>10.0.0.5')  ->  host=10.0.0.5
    'host=old' | regex_replace('(host=).*', '\1' ~ '10.0.0.5')  ->  host=10.0.0.5
    'host=old' | regex_replace('(host=).*', '\\110.0.0.5')  ->  host=10.0.0.5
    'v1' | regex_replace('(v).', '\19')  ->  v9
    'a' | regex_replace('(a)', '\\\\10')  ->  \10
    'abcdefghij' | regex_replace('(.)' * 10, '\\10\1' ~ 0)  ->  ja0
    'web' | regex_replace('(.*)', '\1.example')  ->  web.example
    '' | regex_replace('(.*)', '\1.example')  ->  .example
    'abxd' | regex_replace('x*', '-')  ->  -a-b-d-
    'a/' | regex_replace('/*$', '/')  ->  a/
    'a' | regex_replace('$', '!')  ->  a!
""")
# The clocks of Los Angeles go forward on 2027-03-14 and back on 2027-11-07.
TIMES = table(f"""
    '2027-03-15' | strftime('%F %R %s', {LA})  ->  2027-03-15 00:00 1805094000
    '2027-03-15' | in_zone({LA})  ->  2027-03-15T00:00:00-07:00
    '2018-11-04' | in_zone('America/Sao_Paulo')  ->  2018-11-04T01:00:00-02:00
    '2027-03-15' | add_time('-1d')  ->  2027-03-14
    '2027-03-15' | add_time('30d') | strftime('%F', {LA})  ->  2027-04-14
    '2027-03-15' | add_time('24h')  ->  2027-03-16T00:00:00Z
    '2027-03-15' | add_time('9h', {LA})  ->  2027-03-15T09:00:00-07:00
    '2027-03-15T07:30:00Z' | add_time('-1d', {LA})  ->  2027-03-14T00:30:00-08:00
    '2027-03-15T07:30:00Z' | add_time('-24h', {LA})  ->  2027-03-13T23:30:00-08:00
    '2027-03-15T07:30:00Z' | add_time('-1d')  ->  2027-03-14T07:30:00Z
    '2027-03-13T02:30:00-08:00' | add_time('1d', {LA})  ->  2027-03-14T03:30:00-07:00
    '2027-03-13T12:00:00-08:00' | add_time('1.5d', zone={LA})  ->  2027-03-15T00:00:00-07:00
    '2027-11-07T01:30:00-08:00' | add_time('10m', {LA})  ->  2027-11-07T01:40:00-08:00
    '2027-11-07T01:30:00+01:00' | add_time('1d1h')  ->  2027-11-08T02:30:00+01:00
""")


@pytest.mark.parametrize(("source", "text"), REPLACEMENTS + TIMES)
def test_what_each_gives(source, text):
    assert value_of(source) == text


@pytest.mark.parametrize("replacement", [r"C:\dir", r"\2", r"\g<x>", r"\g<", "a\\", r"\U"])
def test_a_bad_replacement_is_not_blamed_on_the_pattern(replacement):
    with pytest.raises(ExpressionError, match="the replacement is not valid"):
        value_of("'ab' | regex_replace('(a)', inputs.w)", {"inputs": {"w": replacement}})


def saga_with(source):
    return f"steps:\n  - id: a\n    shell: cat\n    stdin: |\n      ${{{{ {source} }}}}"


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        (r"'a' | regex_replace('(a)', '\110.0.0.5')", r"\g<1>10 for group 1 and then 10, or \x48"),
        (r"regex_replace('a', '(a)', replacement='\10' ~ run.id)", r"\g<1>0 "),
        (r"['a'] | map('regex_replace', '(a)', '\12')", r"\g<1>2 "),
        (r"'a' | regex_replace('a', '[\0]')", r"\g<0>"),
        (r"'a' | regex_replace('a', '[\\0]')", r"\g<0>"),
    ],
)
def test_an_escape_with_two_meanings_is_refused_with_the_edit(files, source, edit):
    assert edit in files.error(saga_with(source))
    # A stored run is not checked again, and must still open.
    value_of(source, {"run": {"id": "x"}})


@pytest.mark.parametrize(
    "source",
    [
        r"'a' | regex_replace('\033\\[\d+m|\0', '')",
        r"'a' | regex_replace('a', '\g<0>\\x00\\\\0\x48')",
        r"'\110' | lower",
    ],
)
def test_an_escape_with_one_meaning_is_let_through(files, source):
    assert files.warnings(saga_with(source)) == []


@pytest.mark.slow
def test_an_earlier_run_undoes_what_it_made_even_when_moved_and_amended(cli):
    saga = r"""
    steps:
      - id: make
        env:
          NAME: ${{ 'web' | regex_replace('(.*)', '\1.x') }}
          HOST: ${{ 'h=' | regex_replace('(h=)', '\1' ~ 10) }}
          DAY: ${{ '2027-03-15' | strftime('%F', 'America/Los_Angeles') }}
        shell: echo "$NAME $HOST $DAY" >> log
        compensate: {shell: echo "$NAME $HOST $DAY" >> log}
      - {id: sure, approval: {}}
    """
    cli.run(saga, "--detach", code=0)
    with closing(sqlite3.connect(cli.journal)) as journal, journal:
        journal.execute("UPDATE definitions SET body = json_remove(body, '$.rules')")
    cli("resume", "last", code=5)
    cli("export", "-o", "run.jsonl", code=0)
    cli.env["SAGACTL_JOURNAL"] = str(cli.folder / "other.db")
    cli("import", "run.jsonl", "--folder", ".", code=0)
    cli("resume", "last", "--amend", cli.write(saga + "  - {id: more, sleep: 0}"), code=5)
    cli("compensate", "last", code=0)
    cli.run(saga, code=5)
    assert cli.lines("log") == ["web.x.x H 2027-03-14"] * 2 + ["web.x h=10 2027-03-15"]
