import pytest

from sagactl.actions.script import notes
from sagactl.core.outcomes import Ending
from tests.support.attempts import execute


def watched(folder, script):
    return execute(folder, script, watched_script=script)


@pytest.mark.parametrize(
    "script",
    [
        "mkdir -p rel/v2; echo hi > rel/v2/f; tar xf missing.tar",
        "echo hi > f\nfalse",
        "echo hi >> f && test -f g",
        "touch a | rmdir missing",
        "(mkdir a; rmdir missing)",
        "make() { mkdir a; rmdir missing; }; make",
        "made=$(mktemp -p .); rmdir missing",
        'rmdir "$(mktemp -p .)"',
        "for name in a missing/b; do mkdir $name; done",
        "{ echo hi; } > f; false",
        "cat > f <<EOF\nhi\nEOF\nexit 3",
        "A=1 mkdir a; cd missing",
        "echo 'mkdir a' > lib; . ./lib; false",
        "for n in $(seq 500); do :; done; mkdir a; false",
        "mkdir a; trap : DEBUG; false",
        "trap : debug; mkdir a; false",
        "id=$(mkdir -v made | grep nope)",
        '[ "$(mkdir -v made)" = ok ]',
        "cat missing | gzip > made",
        "sed s/a/b/ missing > made",
        "mkdir made\nwhile read l; do :; done < missing",
        "mkdir made\nfor h in $UNSET; do :; done",
        "mkdir made\nif then",
        "while read l; do echo $l; done < /dev/null > made\nfalse",
        "{ echo a; } 2>/dev/null >> made\nfalse",
        "n=$(grep -c x in || true)\nmkdir made\ngrep -c x in",
        "false | mkdir made",
        "! mkdir made",
        "mkdir made; (:) < missing",
        "sh -c 'mkdir made; false'",
        "trap 'touch made' EXIT; false",
    ],
)
def test_a_script_that_fails_after_a_change_stopped_halfway(tmp_path, script):
    outcome = watched(tmp_path, script)
    assert outcome.ending is Ending.HALFWAY


@pytest.mark.parametrize(
    "script",
    [
        "rmdir missing",
        "rmdir missing > /dev/null 2>&1",
        "rmdir missing; mkdir a",
        "cd /; echo 'a > b; c'; echo oops >&2; rmdir missing",
        "# why\n[ -d . ] && [[ b > a ]]\ntest -f missing\nmkdir a",
        "name=$(basename /x/missing)\nexport name\nrmdir $name",
        'rmdir "$(echo missing)"',
        "if true; then echo no > /dev/null; exit 1; fi",
        "remove() { rmdir missing; }\nremove",
        "command -v ls; rmdir missing",
        "echo missing | xargs rmdir",
        "rmdir missing && mkdir a",
        "rmdir missing || { echo no >&2; exit 1; }; mkdir a",
        'rmdir "$UNSET"; mkdir a',
        "id=$(rmdir missing); mkdir a",
        "ls | cat | wc -l\necho DEBUG >&2\nrmdir missing; for n in $LIST; do mkdir $n; done",
        "set -E; trap 'echo failed >&2' ERR; rmdir missing; mkdir a",
        "export PATH=/opt/bin:$PATH; rmdir missing; mkdir a",
        "log() { local a=$1; echo $a; }; for n in $(seq 150); do log a; done; rmdir no; mkdir a",
        "if [ -d missing ]; then mkdir a; fi; [ $? -ne 0 ]",
    ],
)
def test_a_script_that_fails_before_any_change_is_a_refusal(tmp_path, script):
    outcome = watched(tmp_path, script)
    assert outcome.ending is Ending.FAILED


@pytest.mark.parametrize(
    ("script", "is_plain", "ending"),
    [
        ("ls | rmdir missing", True, Ending.FAILED),
        ("rmdir missing 2>&1 | grep 'a|(b);' | cat\n", True, Ending.FAILED),
        ('ls "$PWD/a|b" "${HOME}" | cat', True, Ending.FAILED),
        ("tar xf missing.tar | cat", True, Ending.FAILED),
        ("ls | rmdir $UNSET", True, Ending.FAILED),
        ("time ls | rmdir missing", True, Ending.FAILED),
        ("mkdir made | grep nope", True, Ending.HALFWAY),
        ("rmdir missing | rmdir missing", True, Ending.HALFWAY),
        ("rmdir missing | cat > made", True, Ending.HALFWAY),
        ("ls | eval 'mkdir made; false'", True, Ending.HALFWAY),
        ("mkdir made | | cat", True, Ending.HALFWAY),
        ("mkdir made || rmdir missing | cat; false", False, Ending.HALFWAY),
        ("rmdir missing || false", False, Ending.FAILED),
        ('rmdir "$(mktemp -p .)" missing | cat', False, Ending.HALFWAY),
        ("rmdir missing >| made", False, Ending.HALFWAY),
        ("rmdir missing # | mkdir made", False, Ending.FAILED),
        ("rmdir ${PWD//|/}/missing | cat", False, Ending.FAILED),
    ],
)
def test_a_plain_pipeline_is_judged_as_if_it_were_traced(tmp_path, script, is_plain, ending):
    assert bool(notes.pipeline_notes(script)) is is_plain
    for name, text in {"alone": script, "traced": f"true; {script}"}.items():
        (tmp_path / name).mkdir()
        assert watched(tmp_path / name, text).ending is ending, name


def test_a_pipeline_is_traced_if_a_name_may_be_an_inherited_function(tmp_path):
    script = "cat missing | rmdir missing"
    env = {"BASH_FUNC_cat%%": "() { mkdir made; }"}
    assert execute(tmp_path, script, env, watched_script=script).ending is Ending.HALFWAY


def test_watching_changes_nothing_that_a_script_can_see(tmp_path):
    script = """echo last; echo $_ $LINENO
        false | true || echo ${PIPESTATUS[@]} $?
        [[ abc =~ b ]]; echo $BASH_REMATCH $# $0
        (set -x; : traced)
        f() { false; }; (trap 'echo once' ERR; set +e; f; :)
        env | grep -c _SAGACTL || trap 'echo returned' RETURN; f || set -v
        no-such-program"""
    assert watched(tmp_path, script).result == execute(tmp_path, script).result
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("until test -e ready; do sleep 9; done; mkdir a", Ending.UNAVAILABLE),
        ("seq 999999 | head -1; mkdir a", Ending.UNAVAILABLE),
        ("yes | head -1; mkdir a", Ending.MAYBE_TAKEN),
        ("mkdir a; sleep 9; mkdir b", Ending.UNFINISHED),
        ("echo a > f; env sleep 9", Ending.UNFINISHED),
        ('out=$(env sleep 9); echo "$out" | cat', Ending.UNCLEAR),
        ('env A="$(date)" sleep 9 | cat; mkdir b', Ending.UNCLEAR),
        ("{ sleep 9; } > f; true", Ending.UNCLEAR),
        ("sleep 9 | cat", Ending.UNAVAILABLE),
        ("env sleep 9 | cat", Ending.UNCLEAR),
        ("env sleep 9 | mkdir a", Ending.UNFINISHED),
    ],
)
def test_a_script_that_is_cut_short_is_judged_by_how_far_it_got(tmp_path, script, ending):
    assert execute(tmp_path, script, watched_script=script, timeout_s=2).ending is ending


@pytest.mark.parametrize(
    ("setting", "ending"),
    [
        ("export PATH=$PATH:/opt/bin", Ending.FAILED),
        ('PATH="$PATH:/opt/bin"', Ending.FAILED),
        ("export PATH=.:$PATH", Ending.HALFWAY),
    ],
)
def test_readers_are_trusted_after_an_addition_to_the_end_of_path(tmp_path, setting, ending):
    assert watched(tmp_path, f"{setting}; date; test -e missing; mkdir a").ending is ending
