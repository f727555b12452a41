import json
import random

import pytest
from jinja2 import Environment

from sagactl.core.plan import ExpressionError
from sagactl.spec.language.documents import document_template
from sagactl.spec.language.jinja_files import read_template

SAGA = """
inputs: {n: {type: integer, default: 2}}
vars: {port: 80, address: "host:${{ inputs.n }}", names: [a, b]}
steps:
  - id: put
    file: {path: /out, template: t.j2}
"""
INPUTS = {"n": 2, "word": "é{{ x }}", "list": [3, 1, 2], "none": [], "map": {"b": 1, "a": 2}}
TEXTS = ["a", " ", "\n", "\n\n", "  \n", "\r\n", "$", "}}", "%}", "#}", "{ ", "\t", "'", "\\", "\f"]
VALUES = ["inputs.n + v", "inputs.word", "'}}'", "'${{ x }}'", "v", "{'a': {'b': 1}}.a.b", "'%}'"]
VALUES += ["inputs.list | join(',')", "'a' if v > 1 else 'b'", "[v,\n 2] | length", '"it\'s"']


def fill(text):
    stored = json.loads(json.dumps(read_template(text.encode(), "t.j2")))
    return document_template(stored)({"inputs": INPUTS})


def random_template(chance, depth=0, is_in_loop=False):
    def tag(text, marks="%%"):
        left, right = (chance.choice(["", "", "", "-"]) for _ in "lr")
        return f"{{{marks[0]}{left} {text} {right}{marks[1]}}}"

    def body(is_loop=is_in_loop):
        return random_template(chance, depth + 1, is_loop)

    def branch():
        tests = ["v > 1", "inputs.n == 2", "v == 3", *["loop.first", "not loop.last"] * is_in_loop]
        middle = "".join(
            tag(f"elif {t}") + body() for t in chance.sample(tests, chance.randrange(3))
        )
        return tag(f"if {chance.choice(tests)}") + body() + middle + otherwise() + tag("endif")

    def loop():
        heads = ["v in inputs.list", "v in inputs.none", "w in inputs.list if w > v"]
        heads += ["k, v in inputs.map | items", "(k, v) in [[1, 2]]", "k in inputs.map"]
        return tag(f"for {chance.choice(heads)}") + body(True) + otherwise() + tag("endfor")

    def otherwise():
        return tag("else") + body() if chance.random() < 0.4 else ""

    counters = ["loop.index", "loop.index0", "loop.revindex", "loop.revindex0", "loop.length"]
    makers = [
        *[lambda: chance.choice(TEXTS)] * 4,
        *[lambda: tag(chance.choice(VALUES + counters * is_in_loop), "{}")] * 2,
        lambda: tag(chance.choice(["set v = v + 1", "set v, w = [5, 6]"])),
        lambda: tag("{{ no }}\n", "##"),
        lambda: tag("raw") + "\n${{ x }} {% if %}\n" + tag("endraw"),
        *([branch, loop] if depth < 3 else []),
    ]
    return "".join(chance.choice(makers)() for _ in range(chance.randrange(6)))


@pytest.mark.parametrize("count", [15, pytest.param(400, marks=pytest.mark.slow)])
def test_random_templates_give_what_jinja_gives(count):
    jinja = Environment(trim_blocks=True, keep_trailing_newline=True)
    for seed in range(count):
        text = "{% set v = 1 %}" + random_template(random.Random(seed))
        assert fill(text) == jinja.from_string(text).render(inputs=INPUTS), text


def test_a_byte_order_mark_is_dropped_and_lines_end_in_lf():
    assert fill("\ufeff{% if true %}\r\na\r\n{% endif %}\r\nb\r\n") == "a\nb\n"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("{{ nope }}", "nope"),
        ("{{ inputs.nope }}", "nope"),
        ("{{ vars.nope }}", "nope"),
        ("{{ steps.nope.stdout }}", "nope"),
        ("{{ 1 | nope }}", "nope"),
        ("{{ 1 + }}", ""),
        ("{{ }}", ""),
        ("{{ loop.index }}", "loop"),
        ("{% for x in [1] %}{% endfor %}{{ x }}", "'x'"),
        ("{% for x in [1] if y %}{% endfor %}", "'y'"),
        ("{{ 1\n", "not closed"),
        ("{# 1\n", "comment"),
        ("{% raw %}\n1", "raw"),
        ("{% if true %}\n", "has no {% endif %}"),
        ("{% for x in [] %}{% endif %}", "belongs to no `if`"),
        ("{% if true %}{% else %}{% else %}{% endif %}", "after an `else`"),
        ("{% include 'x' %}", "no `include`"),
        ("{% macro x() %}{% endmacro %}", "no `macro`"),
        ("{% set x %}a{% endset %}", "write {% set NAME = VALUE %}"),
        ("{% for %}", "write {% for NAME in LIST %}"),
        ("{% if true %}" * 70, "limit of 60 deep"),
        ("{% if true %}" + "{% elif true %}" * 2000 + "{% endif %}", "limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_reported_with_the_name_and_the_line(files, text, says):
    files.write(f"one\n{{# two #}}\n{text}", "t.j2")
    error = files.error(SAGA)
    assert "t.j2:3" in error
    assert says in error


def test_a_template_must_be_a_text_file(files):
    assert "t.j2" in files.error(SAGA)
    files.write(b"\xff", "t.j2")
    assert "t.j2 is not UTF-8" in files.error(SAGA)


def test_vars_are_filled_in(files):
    text = "{{ vars.port }} {{ vars.address }} {% for x in vars.names %}{{ x }}{% endfor %}"
    files.write(text + "{% raw %} ${{ vars.port }}{% endraw %}", "t.j2")
    content = files.request(SAGA, inputs={"n": 2}).wanted["content"]
    assert content == "80 host:2 ab ${{ vars.port }}"


def test_an_error_in_a_value_names_its_line():
    with pytest.raises(ExpressionError, match=r"t\.j2:2: `for` takes a list"):
        fill("\n{% for x in inputs.n %}{% endfor %}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "{% set r = range(5000) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "{% set x = 'a' * 1000000 %}{% for a in range(40) %}{{ x }}{% endfor %}",
        "{% set x = 'ab' %}" + "{% set x = x ~ x %}" * 40,
    ],
    ids=["turns", "text", "doubling"],
)
def test_a_template_that_is_too_much_is_refused(text):
    with pytest.raises(ExpressionError, match="over the limit"):
        fill(text)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["null", "{exec: [cat, vault]}"])
def test_secrets_and_their_pieces_are_masked(cli, source):
    pieces = ["first-Zq81", "second-Xw72"]
    secret = ",".join(pieces)
    cli.write(secret, "vault")
    template = """\
        {% for piece in secrets.KEY.split(',') %}
        {{ piece }} {{ piece | upper }}
        {% endfor %}
        {% set whole = secrets.KEY %}{% set part = whole[2:9] %}{{ part | replace('-', '_') }}
        """
    cli.write(template, "t.j2")
    saga = cli.write(f"""
        secrets: {{KEY: {source}}}
        steps:
          - {{id: put, file: {{path: out, template: t.j2}}}}
          - {{id: show, shell: cat out; ls -l out, compensate: none}}
          - {{id: pause, approval: {{prompt: Go on}}}}
          - {{id: again, shell: cat out, compensate: none}}
          - {{id: bad, file: {{path: other, template: t.j2, validate: cat %s; false}}}}
    """)
    cli.env["KEY"] = secret
    results = [cli("plan", saga, code=0), cli("plan", saga, "--diff"), cli("run", saga, code=5)]
    written = (cli.folder / "out").read_text().split()
    assert written == [pieces[0], pieces[0].upper(), pieces[1], pieces[1].upper(), "rst_Zq8"]
    assert (cli.folder / "out").stat().st_mode & 0o777 == 0o600
    results.append(cli("approve", "last", code=3))
    results += [cli(*words.split(), code=0) for words in ("logs last", "export last")]
    seen = "".join(result.output for result in results)
    seen += "".join(
        path.read_text("latin-1") for path in cli.folder.glob("journal.db*") if path.is_file()
    )
    assert [word for word in written if word in seen] == [], seen[:6000]


@pytest.mark.slow
def test_a_template_is_stored_with_its_run_and_read_anew_by_the_next(cli):
    saga = """
        steps:
          - {id: each, foreach: [1, 2], steps: [{id: say, shell: echo hi, compensate: none}]}
          - {id: pause, approval: {prompt: Go on}}
          - {id: put, file: {path: out, template: t.j2}}
    """
    loop = "{% for each in steps.each %}{{ each.say.stdout }}{% endfor %}"
    loop += "{% if false %}" + "{% elif false %}" * 59 + "{% endif %}"
    for word in ("one", "two"):
        template = cli.write(f"{word} {loop}", "t.j2")
        cli.run(saga, code=5)
        template.unlink()
        cli("approve", "last", code=0)
        assert cli.lines("out") == [f"{word} hihi"]
