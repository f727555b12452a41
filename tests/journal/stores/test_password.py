"""The password in the journal's URL is never shown or stored."""

from urllib.parse import quote

import pytest

from sagactl.errors import SagactlError, UsageError
from sagactl.journal.address import without_password
from sagactl.journal.reader import Reader
from tests.journal.stores.journals import events_in, sql
from tests.support.dashboard import BOOKING, Dashboard


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://u:hunter2@h:5432/d", "postgresql://u@h:5432/d"),
        ("postgres://u:h:u?n#t&e=r%402@h,[::1]:1/d", "postgres://u@h,[::1]:1/d"),
        ("postgresql://:hunter2@/d", "postgresql:///d"),
        ("postgresql://h/d?password=hunter2&sslmode=require", "postgresql://h/d?sslmode=require"),
        ("postgresql://h?user=u&pass%77ord=hunter2&sslpassword=x", "postgresql://h?user=u"),
        ("postgresql:///d?host=/run/postgresql", "postgresql:///d?host=/run/postgresql"),
        ("a:b@c.db", "a:b@c.db"),
    ],
)
def test_a_url_is_shown_whole_but_for_its_password(url, shown):
    assert without_password(url) == shown


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:x@hunter2@HOST/d",
        "postgresql://u:hunter2/x@HOST/d",
        "postgresql://u:12/hunter2@HOST/d",
        "postgresql://u:hunter2%zz@HOST/d",
        "postgresql://u:hunter2%ff@HOST/d",
        "postgresql://u:hunter2\udcff@HOST/d",
        "postgresql://u:hunter2%00@HOST/d",
        "postgresql://127.0.0.1:hunter2/d",
        "postgresql://HOST/d?password=x&hunter2",
        "postgresql://HOST/d?password=x&hunter2=y",
        "postgresql://HOST?password=hunter2@HOST",
        "postgresql:/u:hunter2@HOST/d",
        "postgresql+psycopg://u:hunter2@HOST/d",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_url_that_could_be_misread_is_refused_without_being_quoted(postgres, url):
    with pytest.raises(UsageError) as refusal:
        Reader.open(url.replace("HOST", f"127.0.0.1:{postgres.port}"))
    assert "hunter2" not in str(refusal.value)


def test_a_password_of_odd_characters_works_and_a_wrong_one_is_not_quoted(address):
    password, role = "hunter2 @:/?&%#é", f"odd_{address.rpartition('/')[2]}"
    sql(address, f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    url = f"postgresql://{role}:{quote(password, safe='')}@{address.partition('@')[2]}"
    with Reader.open(url) as reader:
        assert "hunter2" not in reader.path
    with pytest.raises(SagactlError, match="authentication failed") as refusal:
        Reader.open(url.replace("hunter2", "hunter22"))
    assert "hunter2" not in str(refusal.value)


def test_a_step_that_prints_its_environment_does_not_reveal_it(cli, address, postgres):
    ran = cli.run("steps: [{id: a, shell: env; set >&2}]", code=0).output
    assert f"SAGACTL_JOURNAL={without_password(address)}" in ran
    assert postgres.PASSWORD not in ran + str(events_in(address)) + cli("export", code=0).output


@pytest.mark.slow
def test_a_step_gets_the_whole_url_by_declaring_it_a_secret(cli, address, postgres):
    step = "{id: a, shell: printenv SAGACTL_JOURNAL | tee url}"
    ran = cli.run(f"{{secrets: [SAGACTL_JOURNAL], steps: [{step}]}}", code=0).output
    assert cli.lines("url") == [address]
    assert postgres.PASSWORD not in ran + str(events_in(address))


@pytest.mark.slow
def test_no_message_advice_or_page_shows_it(cli, address, postgres):
    def said(*arguments, code):
        return cli(*arguments, "--journal", address, code=code).output

    saga, dashboard = cli.write(BOOKING), Dashboard(cli)
    texts = [said("history", code=0), said("stats", code=0), said("resume", "zz", code=2)]
    texts += [stuck := said("run", saga, "-i", "stick=true", code=4), said("history", code=0)]
    texts += [said("history", "last", "--json", code=0), said("stats", "--check", code=4)]
    texts += [said("run", saga, "--detach", code=0), said("run", code=2)]
    texts += [dashboard.html(), dashboard.html(f"/runs/{dashboard.listed()[0]}")]
    texts += [dashboard.get("/runs/zz").text, dashboard.process.stderr.readline()]
    texts += [cli.start("worker").stderr.readline()]
    assert f"--journal {without_password(address)}" in stuck
    assert [text for text in texts if postgres.PASSWORD in text] == []
