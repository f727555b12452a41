"""How a host is named, and what is done with its connections."""

import pytest

pytestmark = pytest.mark.slow


def saga(config, *steps):
    return f"{{name: a, defaults: {{ssh: {{config: {config}}}}}, steps: [{', '.join(steps)}]}}"


@pytest.mark.parametrize("code", [0, 1])
def test_a_forced_command_has_run_and_is_not_repeated(cli, sshd, code):
    sshd.restart_with(f"ForceCommand echo ran >> {sshd.home}/forced; exit {code}")
    step = "{id: one, retry: {attempts: 3}, ssh: {host: web1, script: touch never}}"
    result = cli.run(saga(sshd.client_config, step))
    assert sshd.lines("forced") == ["ran"]
    assert "ForceCommand" in result.stdout and "cannot reach" not in result.stdout
    effects = result.json["effects"]
    assert "one" in effects["in_doubt"] + effects["no_undo"], result.stdout
    assert result.json["steps"][0]["effect"] == "in_doubt"


@pytest.mark.parametrize("line", ["ControlMaster no", "ControlPath none"])
def test_a_configuration_can_forbid_sharing(cli, sshd, cable, line):
    config = sshd.config_with(line, f"Port {cable.port}")
    steps = [f"{{id: s{n}, host: web1, shell: echo $SSH_CLIENT >> clients}}" for n in (1, 2)]
    cli.run(saga(config, *steps), code=0)
    assert len(set(sshd.lines("clients"))) == 2


def test_a_new_login_finds_a_lockout_and_the_old_one_undoes_it(cli, sshd):
    text = saga(
        sshd.client_config,
        "{id: keys, host: web1, shell: mv user.pub aside, compensate: {shell: mv aside user.pub}}",
        "{id: shared, host: web1, shell: touch shared, compensate: none}",
        "{id: login, ssh: {host: web1, new_login: true, script: touch never}}",
    )
    assert "Permission denied" in cli.run(text, code=3).stdout
    found = {name for name in ("user.pub", "shared", "never") if (sshd.home / name).exists()}
    assert found == {"user.pub", "shared"}


def test_a_host_may_have_a_port_and_brackets(cli, sshd):
    # With no HostName or Port, only what the step says can lead to the server.
    config = sshd.home / "bare"
    config.write_text(sshd.client_config.read_text().split("\n", 3)[3])
    hosts = [f"127.0.0.1:{sshd.port}", f"[::ffff:127.0.0.1]:{sshd.port}"]
    steps = [f"{{id: s{n}, host: '{h}', shell: echo >> ran}}" for n, h in enumerate(hosts)]
    steps += [f"{{id: s, ssh: {{host: '[127.0.0.1]', port: {sshd.port}, script: echo >> ran}}}}"]
    cli.run(saga(config, *steps), code=0)
    assert len(sshd.lines("ran")) == 3
