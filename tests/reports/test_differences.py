"""A diff hides what a secret replaces, and still shows that something changes there."""

import pytest

from sagactl.reports.differences import change_lines, changes_between


def shown(old, new):
    lines = change_lines(changes_between(old, new, lambda masked: masked), "")
    return "\n".join(text for _, (text, _) in lines)


@pytest.mark.parametrize(
    ("old", "new", "stays"),
    [
        ("password=OLD\n", "password=***\n", "+password=***"),
        ("a\npassword = OLD\nport 1\n", "a\npassword=***\nport 2\n", "-port 1"),
        ("OLD\n", "***\n", "+***"),
        ("root no\nport 22\n", "port 22\n***\n", "-root no"),
        ("postgres://a:OLD@here/x", "postgres://b:***@there/x", "there"),
        ([{"name": "pw", "value": "OLD"}], [{"name": "a"}, {"name": "pw", "value": "***"}], "pw"),
        ({"pw": "OLD", "size": 1}, {"pw": "***", "size": 2}, "size: 1"),
    ],
)
def test_what_a_secret_replaces_is_hidden_either_way(old, new, stays):
    assert stays in shown(old, new)
    assert "OLD" not in shown(old, new) + shown(new, old)
