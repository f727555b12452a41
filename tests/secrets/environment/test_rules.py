"""What is kept of an environment, and what counts as another target."""

import json
from base64 import b64encode

import pytest

from sagactl.secrets.environment.kept import (
    Needs,
    changed_targets,
    hash_targets,
    needs_of,
    restored,
    to_save,
)
from sagactl.spec.loader import load_saga

NAMED = "CLUSTER HOME PATH DB_PASSWORD OBJECT_KEY GITHUB_SHA GITHUB_OUTPUT DSN VAULTED"
NEEDS = Needs(frozenset(NAMED.split()), frozenset(["VAULTED", "REDIS_URL"]))
# Two keys of one account, and one of another.
KEY, ROTATED_KEY = "AKIA" + "Y34FZKBOKAAAAAAA", "ASIA" + "Y34FZKBOLBBBBBBB"
OTHER_KEY = "AKIA" + "QQ4FZKBOKAAAAAAA"


def pairs(text):
    return dict(line.split("=", 1) for line in text.split("|") if line)


@pytest.mark.parametrize(
    "variable",
    [
        "PGPASSWORD=hunter2",
        "MYSQL_PWD=hunter2",
        "SSHPASS=hunter2",
        "REDISCLI_AUTH=hunter2",
        "GH_TOKEN=hunter2",
        "TF_VAR_db_password=hunter2",
        "STRIPE_KEY=hunter2",
        "BW_SESSION=hunter2",
        "AWS_ACCESS_KEY_ID=hunter2",
        "AWS_SECRET_ACCESS_KEY=hunter2",
        "ETCDCTL_USER=root:hunter2",
        "SLACK_WEBHOOK_URL=https://hooks.example.com/hunter2",
        "DATABASE_URL=postgresql://app:hunter2@db/app",
        "DATABASE_URL=postgresql://app:a/b@hunter2@db/app",
        "CACHE=redis://:hunter2@cache",
        "REMOTE=https://hunter2@git.example.com/app",
        "https_proxy=http://me:hunter2@proxy:3128",
        "DSN=host=db password='a hunter2'",
        "DSN=app:hunter2@tcp(db:3306)/app",
        "BLOB=https://example.com/blob?sig=hunter2",
        'SETTINGS={"password": "hunter2"}',
        "HEADER=Bearer hunter2hunter2",
        "PEM=-----BEGIN PRIVATE KEY-----hunter2",
        "VAULTED=hunter2",
        "VAULTED_FILE=/run/hunter2",
        "COPY=before the-saga's-hunter2 after",
        "SSH_AUTH_SOCK=/tmp/hunter2",
        "GITHUB_OUTPUT=/tmp/hunter2",
        "CI_COMMIT_SHA=hunter2",
        "TRACEPARENT=hunter2",
    ],
)
def test_what_is_private_or_passing_is_not_saved_and_comes_from_the_resumer(variable):
    then = pairs(variable)
    saved, hashed = to_save(then, NEEDS, ["the-saga's-hunter2"]), hash_targets(then, NEEDS, "salt")
    assert "hunter2" not in json.dumps([saved, hashed])
    assert restored(saved, hashed, then, NEEDS) == then
    assert restored(saved, hashed, {}, NEEDS) == {}


@pytest.mark.parametrize(
    "variable",
    [
        "PGPORT=5433",
        "PGPASSFILE=/etc/pgpass",
        "SSH_HOST=web1",
        "GITHUB_ORG=acme",
        "TOKEN_URL=https://login.example.com/token",
        "SECRET_NAME=db",
        "PAGE=http://example.com:8080/@me",
        "IMAGE=app:1@sha256:abc",
        "DATABASE_URL=postgresql://app@db/app",
        "HOME=/home/me",
    ],
)
def test_anything_else_is_as_it_was_at_the_start_set_or_not(variable):
    then = pairs(variable)
    saved, hashed = to_save(then, NEEDS, []), hash_targets(then, NEEDS, "salt")
    assert restored(saved, hashed, dict.fromkeys(then, "other"), NEEDS) == then
    assert restored({}, hash_targets({}, NEEDS, "salt"), then, NEEDS) == {}


def test_a_credential_that_the_start_lacked_is_taken_unless_it_would_choose_a_target():
    now = pairs(f"PGPASSWORD=x|AWS_ACCESS_KEY_ID={KEY}|REPORTS=mysql://a:b@c|GITHUB_SHA=1")
    assert restored({}, hash_targets({}, NEEDS, "salt"), now, NEEDS) == {"PGPASSWORD": "x"}


@pytest.mark.parametrize(
    ("then", "now", "changed"),
    [
        ("PGPORT=1|PGHOST=a", "PGPORT=2|PGHOST=a", "PGPORT"),
        ("KUBECONFIG=a", "AWS_PROFILE=b", "AWS_PROFILE KUBECONFIG"),
        ("CLUSTER=a|UNNAMED=a", "CLUSTER=b|UNNAMED=b", "CLUSTER"),
        ("HOME=/a|PATH=/a|GITHUB_OUTPUT=a", "HOME=/b|PATH=/b|GITHUB_OUTPUT=b", ""),
        ("GITHUB_SHA=a|GITHUB_REF=a", "GITHUB_SHA=b|GITHUB_REF=b", "GITHUB_SHA"),
        ("PGPASSWORD=a|DB_PASSWORD=a|VAULTED=a", "PGPASSWORD=b|DB_PASSWORD=b|VAULTED=b", ""),
        ("OBJECT_KEY=a", "OBJECT_KEY=b", "OBJECT_KEY"),
        ("DATABASE_URL=x://u:old@a/d", "DATABASE_URL=x://u:new@a/d", ""),
        ("DATABASE_URL=x://u:old@a/d", "DATABASE_URL=x://u@a/d", ""),
        ("DATABASE_URL=x://u:old@a/d", "DATABASE_URL=x://u:old@b/d", "DATABASE_URL"),
        ("DATABASE_URL=x://u:old@a/d", "", "DATABASE_URL"),
        ("REDIS_URL=redis://:old@a", "REDIS_URL=redis://:new@b", "REDIS_URL"),
        ("DSN=password=old host=a", "DSN=password=new host=a", ""),
        ("DSN=password=old host=a", "DSN=password=old host=b", "DSN"),
        ("UNNAMED=x://u:p@a", "UNNAMED=x://u@b", "UNNAMED"),
        ("UNNAMED=x://u:p@a|http_proxy=http://u:p@a", "http_proxy=http://u:p@b", ""),
        (f"AWS_ACCESS_KEY_ID={KEY}", f"AWS_ACCESS_KEY_ID={ROTATED_KEY}", ""),
        (f"AWS_ACCESS_KEY_ID={KEY}", f"AWS_ACCESS_KEY_ID={OTHER_KEY}", "AWS_ACCESS_KEY_ID"),
        ("AWS_ACCESS_KEY_ID=minio-a", "AWS_ACCESS_KEY_ID=minio-b", "AWS_ACCESS_KEY_ID"),
    ],
)
def test_another_target_is_noticed_and_a_rotation_is_not(then, now, changed):
    hashed = json.loads(json.dumps(hash_targets(pairs(then), NEEDS, "salt")))
    assert changed_targets(hashed, pairs(then), NEEDS) == []
    assert changed_targets(hashed, pairs(now), NEEDS) == changed.split()


def test_hashes_are_salted():
    one, other = (hash_targets({"PGPORT": "1"}, NEEDS, salt)["targets"] for salt in "ab")
    assert one["PGPORT"] != other["PGPORT"]


def test_the_names_come_from_every_command_less_those_that_it_sets(cli):
    cli.write("steps: [{id: c, exec: [sh, -c, 'echo $CHILD']}]", "child.yaml")
    saga = """
        steps:
          - id: a
            shell: echo "$ONE ${TWO:-x} $OWN"
            env: {OWN: x}
            compensate: {shell: echo $UNDO}
          - {id: b, saga: child.yaml}
    """
    assert needs_of(load_saga(str(cli.write(saga)))[0]).named == {"ONE", "TWO", "UNDO", "CHILD"}
    assert needs_of(load_saga(str(cli.write("steps: [{id: a, sleep: 1s}]")))[0]) is None


def test_a_variable_that_holds_a_secret_in_another_spelling_is_not_saved():
    environ = {"DOCKER_LOGIN": b64encode(b"ada:open-sesame-42").decode(), "COLOUR": "green"}
    assert to_save(environ, NEEDS, ["open-sesame-42"]) == {"DOCKER_LOGIN": None, "COLOUR": "green"}
