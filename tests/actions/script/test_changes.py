import time

import pytest

from sagactl.actions.script.changes import can_stop_halfway, changing_commands


@pytest.mark.parametrize(
    "script",
    [
        "hostname -f; date -u +%F; date -d \"$when\" '+%s'; sort -u in; pgrep -f widgetd",
        "test -f x || { echo no >&2; exit 1; }  # rm x",
        "exec 2>&1; command -v ls >/dev/null; sh -c 'cat in'; trap 'echo bye' EXIT",
        "cat <<END\n  $(date)\nEND\ncat <<'END'\n$(rm x)\nEND",
        "ls | cat | wc -l\necho a >&2",
        "if [ $? -ne 0 ]\nthen echo é; fi",
        'say() { echo "$1"; }; say hi',
        'git status --porcelain | wc -l; git rev-parse --verify "$tag"',
        "df / | awk 'NR > 1 && /a|b/ {print $5}' | sed 's/%//' | sort | uniq -c",
        """awk -F: -v user="$1" '$1 == user {printf "%s", $3}' "$file\"""",
        "sed -nE -e '/^port/ {s|.*=[ \\t]*||p; q}' -e '2,$!d' conf",
    ],
)
def test_what_only_reads(script):
    assert changing_commands(script) == []


@pytest.mark.parametrize(
    "script",
    [
        *["hostname web1", "date -s now", "date 01020304", "date $when", "sort -o out in"],
        *[". ./lib", "eval a", "exec a", "command a", "$a", "trap 'rm a' EXIT", 'sh -c "$a"'],
        *["PATH=.; cat in", "read PATH; cat in", "cat() { rm a; }; cat", "rm a; rm() { :; }"],
        *["echo a >&$fd", "[ a > b ]", "echo ${a#$(rm a)}", "echo ${a:-`rm a`}", "echo ${a@P}"],
        *["cat <<END\n$ $(rm a)\nEND", "cat <<END\n`rm a`\nEND", "echo \\ #; rm a", "if then"],
        *["sed -i p a", "sed p a -i", "sed 'w a'", "sed s/a/b/e", "sed -f a", 'sed "$a"'],
        *['sed p "$a"', "sed 's/[/]/g;s/w a/b/'", "sed 'w a' -e p", "sed -e p -e 'w a'"],
        *["awk '{print >a}'", "awk '{print | a}'", "awk '{a | getline}'", "awk '{system(a)}'"],
        *["awk -f a", 'awk "$a"', "awk -v a=$b 1", "awk -i inplace 1 a", "awk '{@a()}'"],
        *["sed p *", "uniq a b", "git tag a", "git -c a=b status", 'awk -F"$a" , "$b"'],
        *["ls | cat | cat\nrm a 2>&1", "echo ==\nrm a", "echo\n\\rm a"],
    ],
)
def test_what_is_not_proved_harmless(script):
    assert changing_commands(script) != []


def test_changes_are_listed_as_written():
    script = '# $KEY\necho $KEY >&2\nid=$(timeout 5 find "$KEY"); echo a >> "$log"'
    assert changing_commands(script) == [["timeout", "5", "find", '"$KEY"'], [">", '"$log"']]
    assert changing_commands("if then") is None


@pytest.mark.parametrize(
    ("script", "can"),
    [
        ("cd d; createdb x; echo done  # now", False),
        ("psql <<END\nselect $n\nEND", False),
        ("sudo sh -c 'cd d; createdb x'", False),
        ("sudo sh -c 'createdb x; createdb y'", True),
        ("bash <<END\ncreatedb x; false\nEND", True),
        ("createdb x; echo $UNSET", True),
        ("cat missing | psql", True),
        ("for n in 1 2; do createdb x; done", True),
    ],
)
def test_the_text_tells_whether_a_script_can_stop_halfway(script, can):
    assert can_stop_halfway(script) == can


@pytest.mark.parametrize("part", ["a", "$(", "( ", "${a:-", "<", "a && "])
def test_a_long_or_deep_script_is_read_quickly(part):
    began = time.process_time()
    assert can_stop_halfway(f"mkdir a; echo {part * (30_000 // len(part))}; false")
    assert time.process_time() - began < 2
