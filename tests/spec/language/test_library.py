"""Every filter, test, function and method: what it gives, and that nothing else leaks out."""

import json
import random
import re

import jinja2
import pytest

from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import Number, from_json, to_readable_json
from sagactl.spec.language import library, syntax
from sagactl.spec.language.expressions import Expression

HOSTS = """[{"name": "b", "zone": "x", "up": true, "n": 2}, {"name": "A", "zone": "y", "up": false,
    "n": 1}, {"name": "c", "zone": "x", "up": true, "n": 3}]"""
NAMES = {"inputs": {"hosts": from_json(HOSTS), "at": "2027-03-28T00:30:00Z"}}


def value_of(source, names=NAMES):
    expression = Expression(source)
    expression.references()
    return expression(names)


def table(text):
    return [line.strip().split("  ->  ") for line in text.strip().splitlines()]


# Jinja itself gives these too.
AS_IN_JINJA = table(r"""
    -3 | abs  ->  3
    [1, 2, 3] | batch(2, 0)  ->  [[1, 2], [3, 0]]
    'aB c' | capitalize  ->  "Ab c"
    'a' | center(3)  ->  " a "
    [[1, 2] | count, 'abc' | length, {'a': 1} | length]  ->  [2, 3, 1]
    [inputs.gone | d(1), '' | default('x', true), none | default(1)]  ->  [1, "x", null]
    {'b': 1, 'A': 2} | dictsort  ->  [["A", 2], ["b", 1]]
    {'a': 2, 'b': 1} | dictsort(by='value')  ->  [["b", 1], ["a", 2]]
    ['<' | e, '&' | escape, '"' | forceescape]  ->  ["&lt;", "&amp;", "&#34;"]
    [1500 | filesizeformat, '2048' | filesizeformat(true)]  ->  ["1.5 kB", "2.0 KiB"]
    [[1, 2] | first, 'ab' | last, [] | first | default(0)]  ->  [1, "b", 0]
    [' 1.5 ' | float, 'x' | float(0.5)]  ->  [1.5, 0.5]
    '%s-%03d %5.1f %x %-3s| %%' | format('a', 7, 2.26, 255, 'b')  ->  "a-007   2.3 ff b  | %"
    ['%e %g' % (1500, 0.5), '%(a)s' % {'a': 1}]  ->  ["1.500000e+03 0.5", "1"]
    inputs.hosts | groupby('zone') | map(attribute='grouper')  ->  ["x", "y"]
    (inputs.hosts | groupby('zone') | first).list | length  ->  2
    'a\nb' | indent(2)  ->  "a\n  b"
    ['42' | int, '3.9' | int, -3.9 | int, 'x' | int(7), 'ff' | int(base=16)]  ->  [42, 3, -3, 7, 255]
    {'a': 1} | items  ->  [["a", 1]]
    [[1, 'a'] | join('-'), inputs.hosts | join(',', attribute='name')]  ->  ["1-a", "b,A,c"]
    ['ab' | list, {'a': 1} | list]  ->  [["a", "b"], ["a"]]
    ['aB' | lower, 'aB' | upper, 'a b-c' | title]  ->  ["ab", "AB", "A B-C"]
    ['1', 'x'] | map('int', default=0)  ->  [1, 0]
    inputs.hosts | map(attribute='gone', default=0)  ->  [0, 0, 0]
    [[1, 3] | max, ['b', 'A'] | min, (inputs.hosts | max(attribute='n')).name]  ->  [3, "A", "c"]
    [[1, 2, 3] | reject('odd'), [0, 1, none] | select]  ->  [[2], [1]]
    inputs.hosts | rejectattr('up') | map(attribute='name')  ->  ["A"]
    inputs.hosts | selectattr('n', '>', 1) | map(attribute='name')  ->  ["b", "c"]
    'aaa' | replace('a', 'b', 2)  ->  "bba"
    ['ab' | reverse, [1, 2] | reverse]  ->  ["ba", [2, 1]]
    [1.26 | round(1), 1.21 | round(1, 'ceil'), 1.29 | round(1, 'floor')]  ->  [1.3, 1.3, 1.2]
    [1, 2, 3] | slice(2)  ->  [[1, 2], [3]]
    inputs.hosts | sort(attribute='zone,n', reverse=true) | map(attribute='n')  ->  [1, 3, 2]
    [['b', 'A', 'C'] | sort, [[2, 1], [1, 9]] | sort]  ->  [["A", "b", "C"], [[1, 9], [2, 1]]]
    5 | string  ->  "5"
    '<b>a</b>  b' | striptags  ->  "a b"
    [inputs.hosts | sum('n'), [[1], [2]] | sum(start=[])]  ->  [6, [1, 2]]
    [' a ' | trim, '/a/' | trim('/')]  ->  ["a", "a"]
    'one two three four' | truncate(9, leeway=0)  ->  "one..."
    [2, 1, 2] | unique  ->  [2, 1]
    ['a b&é' | urlencode, {'a': 'b c', 'n': 1} | urlencode]  ->  ["a%20b%26%C3%A9", "a=b+c&n=1"]
    ['a b c' | wordcount, 'aa bb' | wordwrap(2)]  ->  [3, "aa\nbb"]
    [range(3), range(5, 0, -2)]  ->  [[0, 1, 2], [5, 3, 1]]
    [true is boolean, 1 is boolean, true is true, 1 is true, false is false]  ->  [true, false, true, false, true]
    [inputs.at is defined, inputs.gone is undefined, inputs.gone is string]  ->  [true, true, false]
    [6 is divisibleby 3, 2 is even, 2 is odd]  ->  [true, true, false]
    [1 is eq 1, 1 is equalto 2, 1 is ne 2, 1 is sameas 1, 1 is in [1]]  ->  [true, false, true, true, true]
    [1 is ge 1, 1 is gt 1, 2 is greaterthan 1, 1 is le 1, 1 is lt 1, 1 is lessthan 2]  ->  [true, false, true, true, false, true]
    [1, 2, 3] | select('>=', 2) | select('<=', 3) | select('!=', 3) | select('<', 9) | select('==', 2)  ->  [2]
    [1.5 is float, 1 is float, 1 is integer, 1.5 is number, '1' is number]  ->  [true, false, true, true, false]
    [[] is iterable, 1 is sequence, {} is mapping, '' is string, none is none]  ->  [true, false, true, true, true]
    ['a' is lower, 'a' is upper]  ->  [true, false]
    [7 // 2, -7 // 2, -7 % 3, 7.5 % 2, 2 ** 10, 2 ** -1, 7 / 2, 1 - 3]  ->  [3, -4, 2, 1.5, 1024, 0.5, 3.5, -2]
    ['a' + 'b', [1] + [2], 'ab' * 2, 2 * [0], 'a' ~ 1]  ->  ["ab", [1, 2], "abab", [0, 0], "a1"]
    [1 < 2 < 3, 1 == 1.0, 'a' in 'cat', 'a' not in {'a': 1}, 1 == none]  ->  [true, true, true, false, false]
    ['' or 'b', 'a' and 'b', not [], 1 if 0 else 2]  ->  ["b", "b", true, 2]
    ['abcd'[1:3], [1, 2, 3][::-1], 'abc'[-1], {200: 'ok'}[200]]  ->  ["bc", [3, 2, 1], "c", "ok"]
    ['aB'.capitalize(), 'ß'.casefold(), 'aB'.swapcase(), 'a b'.title()]  ->  ["Ab", "ss", "Ab", "A B"]
    ['A'.lower(), 'a'.upper(), 'a'.center(3, '*'), 'a'.ljust(2), 'a'.rjust(2), '7'.zfill(3)]  ->  ["a", "A", "*a*", "a ", " a", "007"]
    ['aba'.count('a'), 'aba'.find('c'), 'aba'.rfind('a'), 'aba'.index('b'), 'aba'.rindex('a')]  ->  [2, -1, 2, 1, 2]
    ['ab'.startswith(('x', 'a')), 'ab'.endswith('a')]  ->  [true, false]
    ['a1'.isalnum(), 'a1'.isalpha(), 'é'.isascii(), '1'.isdecimal(), '1'.isdigit(), '½'.isnumeric()]  ->  [true, false, false, true, true, true]
    ['a'.isidentifier(), 'a'.islower(), 'a'.isupper(), '\n'.isprintable(), ' '.isspace(), 'Ab'.istitle()]  ->  [true, true, false, false, true, true]
    [' a '.strip(), ' a '.lstrip(), 'a//'.rstrip('/'), 'v1'.removeprefix('v'), 'a.b'.removesuffix('.b')]  ->  ["a", "a ", "a", "1", "a"]
    ['a=b=c'.partition('='), 'a=b=c'.rpartition('=')]  ->  [["a", "=", "b=c"], ["a=b", "=", "c"]]
    [' a  b'.split(), 'a,b,c'.split(',', 1), 'a,b,c'.rsplit(',', 1)]  ->  [["a", "b"], ["a", "b,c"], ["a,b", "c"]]
    ['a\r\n\nb\n'.splitlines(), '-'.join(['a', 'b']), 'aa'.replace('a', 'b', 1)]  ->  [["a", "", "b"], "a-b", "ba"]
    '{} {:>3} {n:,} {:.1f} {:.0%}'.format('a', 1, 2.26, 0.5, n=1234)  ->  "a   1 1,234 2.3 50%"
""")  # noqa: E501

# Jinja lacks these, or gives something else.
OUR_OWN = table(r"""
    [0.1 + 0.2, 19.99 * 3, 80.00, 80.00 + 1, 4 / 2, 1e3 + 1]  ->  [0.3, 59.97, 80.00, 81.00, 2, 1001]
    (1.005 ** 360) | round(4)  ->  6.0226
    1 / 3  ->  0.3333333333333333333333333333333333
    [2.5 | round, 2.675 | round(2), '%.2f' % 2.675, '5' | float]  ->  [3, 2.68, "2.68", 5]
    ['5' | float is integer, true is number]  ->  [true, false]
    '9007199254740993.0' | int  ->  9007199254740993
    [true ~ '', true | lower, [true, 1.50, [none]] | join(' ')]  ->  ["true", "true", "true 1.50 [null]"]
    'x' ~ (['a'] | map('upper'))  ->  "x[\"A\"]"
    [['a0Bx', 'a0bX'] | unique, [1, true, 1.0] | unique]  ->  [["a0Bx", "a0bX"], [1, true]]
    [{'k': 'a'}, {'k': 'A'}] | groupby('k') | length  ->  2
    ['a\r\nb'.split('\n'), 'a\fb'.splitlines()]  ->  [["a", "b"], ["a\fb"]]
    {'é': 1.10, 'a': none} | tojson  ->  "{\"é\": 1.10, \"a\": null}"
    '[80.00, 5e-05]' | fromjson  ->  [80.00, 5e-05]
    ['a/b' | urlencode, 'a b/c?' | path, path('a')]  ->  ["a%2Fb", "a%20b/c%3F", "a"]
    ['é' | b64encode, b64encode('a'), 'w6k=' | b64decode, b64decode('Pz8_Pw')]  ->  ["w6k=", "YQ==", "é", "????"]
    [('abc' | hash)[:8], hash('abc', 'md5')[:8]]  ->  ["ba7816bf", "90015098"]
    ['v12' | regex_search('[0-9]+'), regex_search('id=7', '=(.)', 1), 'a' | regex_search('b')]  ->  ["12", "7", null]
    ['a-b' | regex_replace('(.)-(.)', '\2\1'), regex_replace('A', 'a', 'b', true)]  ->  ["ba", "b"]
    ['ab' | match('a'), match('ab', 'b'), 'AB' is match('a', ignorecase=true)]  ->  [true, false, true]
    {'a': {'x': 1}, 'b': 1} | combine({'a': {'y': 2}})  ->  {"a": {"y": 2}, "b": 1}
    combine({'a': {'x': 1}}, {'a': {'y': 2}}, recursive=true)  ->  {"a": {"x": 1, "y": 2}}
    ['http://a/v1/' | urljoin('b'), urljoin('http://a/v1', '/jobs/7?v=2')]  ->  ["http://a/v1/b", "http://a/jobs/7?v=2"]
    [inputs.at | add_time('1h30m'), add_time(inputs.at, '-1d')]  ->  ["2027-03-28T02:00:00Z", "2027-03-27T00:30:00Z"]
    [inputs.at | add_time(3600) | in_zone('Europe/Lisbon'), in_zone(1800000000, 'UTC')]  ->  ["2027-03-28T02:30:00+01:00", "2027-01-15T08:00:00Z"]
    [inputs.at | strftime('%F %-H%% %s'), strftime(inputs.at, '%R %Z', 'Asia/Tokyo')]  ->  ["2027-03-28 0% 1806193800", "09:30 JST"]
    ['2027-01-15T09:00:00+01:00' | timestamp, timestamp('1970-01-02')]  ->  [1800000000, 86400]
""")  # noqa: E501


@pytest.mark.parametrize(("source", "written"), AS_IN_JINJA + OUR_OWN)
def test_what_each_gives(source, written):
    assert to_readable_json(value_of(source)) == written


def test_the_tables_leave_nothing_out():
    trees = [syntax.parse(source) for source, _ in AS_IN_JINJA + OUR_OWN]
    nodes = [node for tree in trees for node in (tree, *tree.find_all(jinja2.nodes.Node))]
    used = {call[:2] for node in nodes if (call := syntax.call_in(node))}
    used |= {
        ("test", node.value)
        for node in nodes
        if not str(getattr(node, "value", "a")).isalnum() and isinstance(node, jinja2.nodes.Const)
    }
    assert {
        (kind, name) for kind, known in library._KNOWN.items() for name in known
    } - used == set()


def in_jinja(source, names):
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
    return json.loads(json.dumps(environment.compile_expression(source)(names), default=list))


def with_floats(value):
    return json.loads(to_readable_json(value))


@pytest.mark.parametrize("source", [source for source, _ in AS_IN_JINJA])
def test_jinja_agrees(source):
    assert with_floats(value_of(source)) == in_jinja(source, with_floats(NAMES))


WELL_TYPED = """
    T | capitalize; T | center(N); T | e; T | first | d('-'); T | indent(N, true); T | length
    T | list; T | lower; T | upper; T | title; T | replace(U, T); T | reverse; T | striptags
    T | trim; T | trim(U); T | truncate(N + 3); T | wordcount; T | wordwrap(N); T ~ I; T[I:N]
    T.split(); T.split(','); T.splitlines(); T.splitlines(true); T.find(U); T < U; T == U; U in T
    T is lower; T is upper; '%5s|%-4d|%+04d|%x' % (T, I, I, N); '{:^7}|{:03}'.format(T, I)
    I // N; I % N; N % -N; I * I - N; I ** N; I / 4; I | abs; I is odd; I is divisibleby N
    I | string | int; I | filesizeformat; range(I, N); T * I; IS * I; I in IS; IS < IS[::-1]
    IS | sort; IS | sum; IS | unique; IS | batch(N); IS | slice(N, 0); IS | max | d(0)
    IS | join(T); IS | select('gt', I); IS | reject; IS | last | d(0); IS | map('abs')
    TS | sort; TS | sort(true, true); TS | min | d(''); TS | unique(true); U.join(TS)
    M | dictsort; M | dictsort(by='value', reverse=true); M | items; M | urlencode; T in M
"""


@pytest.mark.parametrize("source", re.split(r";\s*|\n\s*", WELL_TYPED.strip()))
def test_jinja_agrees_on_random_values_of_the_right_kind(source):
    luck = random.Random(source)
    source = re.sub(r"\b(T|U|I|N|IS|TS|M)\b", r"inputs.\1", source)
    ours = Expression(source)
    theirs = jinja2.Environment().compile_expression(source)

    def text(longest=9):
        return "".join(luck.choices("abAB é,-<>&\n1", k=luck.randint(0, longest)))

    for _ in range(25):
        size = luck.randint(0, 5)
        names = {
            "inputs": {
                "T": text(),
                "U": text(2),
                "I": luck.randint(-9, 9),
                "N": luck.randint(1, 6),
                "IS": [luck.randint(-3, 3) for _ in range(size)],
                "TS": [text(2) for _ in range(size)],
                "M": {text(2): luck.randint(0, 3) for _ in range(size)},
            }
        }
        wanted = json.loads(json.dumps(theirs(names), default=list))
        assert with_floats(ours(names)) == wanted, names


ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 3, 10**30, -(10**30), 10**3000),
    *map(Number, ["0.0", "1.50", "-2.5", "1e400", "1e-999", "1e999999", "3.0"]),
    *(
        "",
        "a",
        "false",
        "12",
        "1e9999999",
        "a b\n",
        "%s",
        "%d %e",
        "{} {:n}",
        "{0.a}",
        "(",
        "\udc80",
    ),
    *("1h", "UTC", "9999-12-31T23:59:59-23:00", "upper", "eq", "map", "k", "http://[", "\0"),
    *([], [1, 2], ["a", None], [[1, True]], [{"k": None}, {"k": 1}], [Number("1.5"), "a"]),
    *({}, {"k": None}, {"k": [Number("1.0")], "a": True}),
]
_OPERANDS = [f"inputs.odd[{n}]" for n in range(len(ODD_VALUES))]
_OPERANDS += ["inputs.gone", "([{}] | map(attribute='k'))", "(1, true)", "{1: 2, true: 3}"]
_PYTHON = re.compile(r"None|True|False|generator|Missing|Decimal|object at|sagactl|\b(inf|nan)\b")
_FORMS = {"filter": "{0} | {name}({1})", "test": "[{0}] | select('{name}', {1})"}
_FORMS |= {"function": "{name}({0}, {1})", "method": "({0}).{name}({1})"}


def is_json(value):
    if type(value) is dict:
        return all(type(key) is str and is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(is_json, value))
    return type(value) in (str, int, Number, bool, type(None))


def odd_sources(luck, rounds):
    for kind, known in library._KNOWN.items():
        for name, function in known.items():
            for _ in range(rounds):
                count = luck.randint(0, max(len(function._parameters) - 1, 0))
                count += luck.random() < 0.2
                rest = ", ".join(luck.choices(_OPERANDS, k=count))
                yield _FORMS[kind].format(luck.choice(_OPERANDS), rest, name=name)
    for sign in [*"+-*/%~<", "//", "**", "==", "in", "and", "or", "if"]:
        for _ in range(rounds * 10):
            yield f" {sign} ".join(luck.choices(_OPERANDS, k=2))
    for form in ("{}[{}]", "{}[{}:{}:{}]", "-{}", "not {}", "{{{}: {}}}"):
        for _ in range(rounds * 5):
            yield form.format(*luck.choices(_OPERANDS, k=4))


@pytest.mark.parametrize("rounds", [8, pytest.param(300, marks=pytest.mark.slow)])
def test_any_call_on_any_value_gives_json_or_an_error_of_ours(rounds):
    given = 0
    for source in odd_sources(random.Random(rounds), rounds):
        try:
            value = value_of(source, {"inputs": {"odd": ODD_VALUES}})
        except ExpressionError:
            continue
        except Exception as error:
            raise AssertionError(source) from error
        given += 1
        is_capitalized = re.search("title|capitalize", source)
        assert is_json(value), source
        assert is_capitalized or not _PYTHON.search(to_readable_json(value)), source
    assert given > rounds * 30


@pytest.mark.parametrize(
    "source",
    [
        "10 ** 5000",
        "7 ** 1000000000",
        "1e-999 / 3e999",
        "[1] * 20000000",
        "[[1] * 2000] * 2000",
        "'ab' * 1000000000",
        "range(10 ** 12)",
        "'a' | center(10 ** 9)",
        "('a' * 100000) | replace('a', 'b' * 100000)",
        "('a' * 100000) | regex_replace('a', 'b' * 100000)",
        "range(100000) | join('a' * 100000)",
        "('{0}' * 100000).format('a' * 1000000)",
        "('%(a)s' * 100000) % {'a': 'a' * 1000000}",
        "'%99999999d' % 1",
        "('<a>' * 1000000) | striptags",
        "('a' * 3000000) | wordwrap(1)",
        "['a'] | batch(100000, 'a' * 1000000) | first | sort",
        "['a'] | batch(100000, ['a' * 1000000]) | first | join",
        "[1] | slice(2000000)",
        "range(1500000) | sum",
        "('a' * 200000) | trim('b' * 200000 ~ 'a')",
        "1 | round(10 ** 9)",
        "('[' * 600 ~ ']' * 600) | fromjson",
        "('[' * 99999) | fromjson",
        "('1' * 5000) | fromjson",
        "inputs.at | add_time('99999d')",
        pytest.param("('a' * 5000) is match('(a|aa)+(?=b)')", marks=pytest.mark.slow),
    ],
)
def test_what_would_take_too_long_or_too_much_names_its_limit(source):
    with pytest.raises(ExpressionError, match=r"the limit of \d"):
        value_of(source)


@pytest.mark.parametrize(
    ("source", "edit"),
    table(r"""
        '0' != 0  ->  `| int` or `| float`
        '3' in [3]  ->  `| int` or `| float`
        'true' == true  ->  in quotes
        true == 1  ->  `| int`
        '1' + 1  ->  `| int` or `| float`
        'false' and true  ->  != 'false'
        not 'f'  ->  != 'f'
        1 if 'null' else 2  ->  != 'null'
        ['0'] | select  ->  != '0'
        '97%' | int  ->  `| replace('%', '')`
        '1,024' | int  ->  `| int(0)`
        '' | float  ->  give a default
        '/users/' ~ inputs.nobody  ->  `(inputs.nobody or '')`
        inputs.nobody | lower  ->  `(… or '')`
        inputs.nobody | trim  ->  `(… or '')`
        '{}'.format(none)  ->  `(… or '')`
        ['a', none] | join  ->  `| reject('none')`
        'abc' | join(',')  ->  `| list`
        'a' ~ ('b' if false)  ->  add `else ''`
        inputs.gone is not none  ->  `| default(none) is none`
        '%d' % 1.5  ->  `| int` or `| round`
        1701011012345 | timestamp  ->  divide milliseconds by 1000
        0 | strftime('%F')  ->  9 or 10 digits
        none | timestamp  ->  'null' is not a time
        1 | pprint  ->  write tojson
        'a'.encode()  ->  write b64encode
        'a/../b' | path  ->  another path
    """),
)
def test_what_would_be_converted_in_silence_is_refused_with_the_edit(source, edit):
    with pytest.raises(ExpressionError, match=re.escape(edit)):
        value_of(source, {"inputs": {"nobody": None}})
