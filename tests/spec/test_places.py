"""What each action is told of `host`, `sudo`, `defaults.ssh` and a group's `env`."""

import pytest

from sagactl.core.plan import ExpressionError
from sagactl.core.rendered import Remote

INPUT = "inputs: {x: {type: string}}\n"


def one_step(keys, top=""):
    return f"{top}steps:\n  - {{id: a, {keys}}}\n"


@pytest.mark.parametrize(
    ("host", "remote"),
    [
        ("web1", Remote("web1", user="usual", port="22")),
        ("me@127.0.0.1:2222", Remote("me@127.0.0.1", port="2222")),
        ("[::1]", Remote("::1", user="usual", port="22")),
        ("[::1]:2222", Remote("::1", user="usual", port="2222")),
        ("fe80::22", Remote("fe80::22", user="usual", port="22")),
        ("local", None),
    ],
)
def test_a_host_overrides_the_defaults(files, host, remote):
    saga = one_step(f"host: '{host}', shell: x", "defaults: {ssh: {user: usual, port: 22}}\n")
    assert files.request(saga).remote == remote


@pytest.mark.parametrize(("given", "user"), [(True, "root"), (False, ""), ("app", "app")])
def test_sudo_may_be_computed(files, given, user):
    saga = one_step("host: web1, sudo: '${{ inputs.x }}', shell: x", INPUT)
    assert files.request(saga, inputs={"x": given}).remote.sudo == user


@pytest.mark.parametrize("key", ["host", "sudo"])
@pytest.mark.parametrize("given", ["", "a; b", "-x"])
def test_a_computed_name_is_only_a_name(files, key, given):
    with pytest.raises(ExpressionError, match=f"{key} must be"):
        files.request(
            one_step(f"{key}: '${{{{ inputs.x }}}}', shell: x", INPUT), inputs={"x": given}
        )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("host: a b, steps: [{id: b, shell: x}, {id: c, shell: x}]", "host must be a name"),
        ("sudo: a b, shell: x", "sudo must be true, or a user's name"),
        ("host: '${{ item }}', steps: [{id: b, shell: x}]", "'item' is undefined here"),
        ("env: {A: '${{ nope }}'}, steps: [{id: b, shell: x}]", "'nope' is undefined here"),
        ("host: web1, http: {url: 'http://a.test'}", "'host' does nothing here"),
        ("sudo: true, sleep: 1s", "'sudo' does nothing here"),
        ("ssh: {script: x}", "'ssh' needs 'host'"),
        ("shell: x, remote: {host: web1}", "remote"),
        ("host: web1, steps: [{id: b, saga: child.yaml}]", "write `host: local`"),
        ("sudo: true, steps: [{id: b, saga: child.yaml}]", "write `sudo: false`"),
    ],
)
def test_a_mistake_is_named_once(files, keys, words):
    files.write(one_step("shell: x"), "child.yaml")
    assert words in files.error(one_step(keys))


def test_a_child_saga_can_step_out(files):
    files.write(one_step("shell: x"), "child.yaml")
    child = "{id: b, host: local, sudo: false, saga: child.yaml}"
    assert files.steps(one_step(f"host: web1, sudo: true, steps: [{child}]"))
