"""The home page and a batch's page, as a person uses them, on both databases."""

import re
import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from sagactl.core.events import Event, EventType
from sagactl.core.identity import spell_id
from sagactl.journal.batches import enqueue
from sagactl.journal.records import BatchRecord, RunRecord, StatusRow
from sagactl.journal.search.indexes import DAY_S, StepCount
from sagactl.journal.writer import Append, Writer
from tests.support.cli import Cli

pytestmark = pytest.mark.slow

MOVE = r"""
    name: move
    inputs:
      customer: {type: string}
      seats: {type: integer, default: 1}
    steps:
      - id: reserve
        exec: ["true"]
        compensate: {exec: ["true"]}
      - id: charge
        shell: |
          test "$INPUT_SEATS" != 13 || {
            printf '\033[31mERROR\033[0m:  no   card for %s %0400d\n' "$INPUT_CUSTOMER" 0 >&2
            exit 1
          }
        atomic: true
        compensate: none
"""
ASKS = """
    name: release
    inputs: {text: {type: string}}
    steps:
      - {id: ok, approval: {prompt: "${{ inputs.text }}", timeout: TIMEOUT}}
"""

FLEET = r"""
    name: fleet
    inputs:
      amount: {type: number}
      email: {type: string}
      hosts: {type: array}
    steps:
      - {id: small, assert: inputs.amount < 1000}
      - id: fleet
        foreach: ${{ inputs.hosts }}
        steps:
          - id: check
            shell: |
              test "$HOST" != web07 || {
                printf 'ERROR:  relation "shop" does not exist\nLINE 1: TABLE shop\n     ^\n' >&2
                exit 1
              }
            env: {HOST: "${{ item }}"}
            atomic: true
            compensate: none
"""


@pytest.fixture(params=["sqlite", "postgres"])
def cli(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    is_file = request.param == "sqlite"
    cli = Cli(tmp_path, None if is_file else request.getfixturevalue("postgres").new_database())
    yield cli
    cli.stop()


def listed(page):
    page.locator("#runs, #rows").wait_for()
    return re.findall(r'<tr id="run-(\w+)"', page.content())


def follow(page, link):
    address = link.evaluate("link => new URL(link.getAttribute('href'), location).href")
    link.click()
    page.wait_for_url(lambda url: url == address)


def all_pages(page):
    ids = listed(page)
    while (link := page.get_by_role("link", name="Next", exact=True)).count():
        follow(page, link)
        ids += listed(page)
    return ids


def look_for(page, text):
    page.goto("/")
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("find="))
    return listed(page)


def add_runs(cli, times, fails=lambda at: False):
    """One at each time, whose step `pay` fails or succeeds. Returns their ids."""
    with Writer(str(cli.journal)) as writer, writer.store.transaction():
        for number, at in enumerate(times):
            run = writer.create(RunRecord(0, spell_id(number), "shop", 1, "{}", "", at, at))
            status = "compensated" if fails(at) else "completed"
            count = StepCount(int(at // DAY_S), "pay", "failed" if fails(at) else "completed", 0)
            events = [Event(1, at, EventType.RUN_STARTED, None, {})]
            writer.append(
                [Append(run, events, StatusRow(status, None, None, at), (), True, [count])]
            )
    return [spell_id(number) for number in range(len(times))]


def test_whatever_is_pasted_finds_the_run_here_and_in_history(cli, page):
    cli.run(MOVE, "-i", "customer=other", code=0)
    run = cli.run(MOVE, "-i", "customer=Acme Ltd", "-i", "seats=13", "--key", "k-7", code=3).json
    key = cli("logs", run["id"], "--json").json[0]["key"]
    page.goto("/")
    as_shown = page.locator(f"#run-{run['id']} .rest").inner_text()
    assert as_shown.endswith("…")
    for text in ("Acme Ltd", "customer=Acme Ltd", run["id"][:5], f'"{key}"', as_shown):
        assert look_for(page, text) == [run["id"]], text
    for text in (f"Idempotency-Key: {key}", "'k-7'", "13", as_shown):
        assert [found["id"] for found in cli("history", "--find", text, "--json").json] == [
            run["id"]
        ], text
    assert look_for(page, "Acme Inc") == []


def test_values_items_and_errors_are_found_as_shown_and_the_worst_step_comes_first(cli, page):
    inputs = ["amount=250.50", "email=Ada@Example.com", 'hosts=["web06", "web07"]']
    run = cli.run(FLEET, *(word for text in inputs for word in ("-i", text)), code=3).json
    cli.write("amount,email,hosts\n1000,a,[]\n2000,b,[]\n", "rows.csv")
    cli("run", "saga.yaml", "--batch", "rows.csv", code=3)
    page.goto(f"/runs/{run['id']}")
    as_shown = page.locator("#findings dd").first.inner_text()
    assert as_shown.startswith("fleet[1].check (web07): exit 1")
    first_line = 'ERROR:  relation "shop" does not exist'
    for text in ("250.50", "web07", "ada@example.COM", as_shown, first_line):
        assert look_for(page, text) == [run["id"]], text

    page.goto("/?find=web07&status=stuck&saga=fleet")
    expect(page.locator("#runs")).to_contain_text("text 'web07', state stuck, saga fleet")
    follow(page, page.get_by_role("link", name="Look for this text in all runs"))
    assert listed(page) == [run["id"]]

    page.goto("/")
    expect(page.locator("#steps .lead")).to_have_text(["small", "fleet[*].check"])
    follow(page, page.get_by_role("link", name="small: 2 failed"))
    assert len(listed(page)) == 2


def test_a_pruned_run_says_so_on_its_page_and_in_a_search(cli, page):
    run_id = cli.run(MOVE, "-i", "customer=a", "--key", "<b>k-7", code=0).json["id"]
    # The console reports the page's status, which the fixture would take for a fault.
    opened = page.context.new_page()
    opened.goto(f"/runs/{run_id}")
    expect(opened.locator("h1")).to_contain_text(run_id)
    cli("prune", "--older-than", "0s", code=0)
    expect(opened.locator("h1")).to_have_text("This run has been pruned")
    for text in ("<b>k-7", run_id):
        assert look_for(page, text) == []
        expect(page.locator(f"#pruned-{run_id}")).to_contain_text("with key '<b>k-7', is completed")


def test_a_batch_shows_its_outcome_and_its_failed_rows_by_line(cli, page):
    rows = [f"c{line},{13 if line % 2 else 1}" for line in range(2, 62)]
    cli.write("\n".join(["customer,seats", *rows]), "rows.csv")
    output = cli("run", cli.write(MOVE), "--batch", "rows.csv").output
    batch = re.search(r"batch (\w{12})", output)[1]

    assert len(look_for(page, batch)) == 25
    follow(page, page.locator(f"#batch-{batch} a").first)
    expect(page.locator(".heading .badge")).to_have_text("partly failed")
    expect(page.locator("#progress h2")).to_have_text("60 of 60 rows finished")
    expect(page.locator("#rows .lead")).to_have_text([str(line) for line in range(3, 53, 2)])
    expect(page.locator("#rows tbody tr").first).to_contain_text(
        re.compile("customer=c3.*no +card", re.S)
    )
    follow(page, page.get_by_role("link", name="Next"))
    expect(page.locator("#rows .lead")).to_have_text(["53", "55", "57", "59", "61"])
    command = page.locator(".command code").inner_text()
    assert len(cli(*command.split()[1:], code=0).stdout.splitlines()) == 31

    page.set_viewport_size({"width": 390, "height": 800})
    for path in (f"/batches/{batch}", "/", "/?status=compensated"):
        page.goto(path)
        page.locator("td").first.wait_for()
        edges = "cells => Math.max(...cells.map(cell => cell.getBoundingClientRect().right))"
        assert page.locator("html, td, input, select").evaluate_all(edges) <= 390
        heights = "all => all.map(control => control.offsetHeight).filter(Boolean)"
        assert min(page.locator("main :is(button, select, .tabs a)").evaluate_all(heights)) >= 36


def test_an_approval_needs_a_person_until_it_is_answered(cli, page):
    page.goto("/")
    expect(page.locator("#urgent")).to_contain_text("No journal yet")
    question = " ".join(f"word{number}" for number in range(1200))
    run = cli.run(ASKS.replace("TIMEOUT", "4h"), "-i", f"text={question}", code=5).json
    assert run["id"] in cli("history", "--status", "asking").stdout
    assert "asking for approval: 1 run" in cli("stats").stderr
    page.reload()
    expect(page.locator(f"#urgent-{run['id']} .question")).to_have_text(question)
    expect(page.locator("#urgent .deadline")).to_contain_text(re.compile("expires in (4h|3h59m)"))
    expect(page.locator("#urgent .count")).to_have_text("1")
    expect(page.locator("#runs .state")).to_contain_text("asking")

    cli("approve", run["id"], code=0)
    expect(page.locator("#urgent")).to_contain_text("All clear")

    late = cli.run(ASKS.replace("TIMEOUT", "1s"), "-i", "text=Go?", "--max-wait", "0s").json["id"]
    expect(page.locator(f"#urgent-{late}")).to_contain_text("expired at")
    cli("abandon", late, "--note", "too late", code=0)
    expect(page.locator("#urgent")).to_contain_text("All clear")


def test_runs_that_nothing_will_carry_on_are_not_all_clear(cli, page):
    long_ago = time.time() - 3600
    with Writer(str(cli.journal)) as writer:
        run = writer.create(
            RunRecord(0, "a" * 12, "s", 1, "{}", "", long_ago, long_ago), queue=True
        )
        page.goto("/")
        expect(page.locator("#urgent")).to_contain_text("No worker or sweep is starting")
        parked = [Event(1, long_ago, EventType.RUN_WAITING, None, {})]
        waiting = StatusRow("waiting", None, long_ago)
        writer.append([Append(writer.claim(run), parked, waiting, release=True)])
    page.reload()
    expect(page.locator(f"#urgent-{run.id}")).to_contain_text("overdue")
    follow(page, page.get_by_role("link", name="See all"))
    assert listed(page) == [run.id]

    with Writer(str(cli.journal)) as writer:
        paused = BatchRecord(0, "c" * 12, "s", "", 1, time.time(), paused=1)
        enqueue(writer, paused, lambda: [replace(run, id="b" * 12, line=2)], None)
    page.goto("/")
    follow(page, page.locator("#unattended"))
    expect(page.locator(".heading .badge")).to_have_text("paused")
    expect(page.locator(".command")).to_contain_text(f"sagactl resume {paused.id}")


def test_every_count_leads_to_its_runs_and_a_trend_shows(cli, page):
    now = time.time()
    times = [now - 1 - number * 5000 for number in range(300)][::-1]
    add_runs(cli, times, lambda at: times.index(at) % (2 if at > now - 4 * DAY_S else 20) == 0)
    page.goto("/")
    expect(page.locator("#steps .trend")).to_contain_text("worse")
    assert cli("stats", "--json").json["steps"][0]["trend"] == "worse"
    for range_name in ("24h", "7d"):
        for counts in ("#chart .legend a[data-tone=compensated]", "#steps td a", ".chart a"):
            page.goto(f"/?range={range_name}")
            link = page.locator(counts).last
            numbers = re.findall(r"^\s*(\d+)(?: [a-z]+)?\s*$", link.text_content(), re.MULTILINE)
            follow(page, link)
            assert len(all_pages(page)) == sum(map(int, numbers)) > 0, (range_name, counts)


def test_pages_reach_every_run_and_dates_narrow_them(cli, page):
    first_day = 1893456000  # 2030-01-01
    ids = add_runs(cli, [first_day + number * DAY_S / 30 for number in range(110)])[::-1]
    page.goto("/")
    follow(page, page.get_by_role("link", name="All runs"))
    assert all_pages(page) == ids
    for name, wanted in (("Previous", ids[75:100]), ("First", ids[:25]), ("Last", ids[-25:])):
        follow(page, page.get_by_role("link", name=name))
        assert listed(page) == wanted
    page.get_by_label("From").fill("2030-01-02")
    page.get_by_label("To", exact=True).fill("2030-01-02")
    page.get_by_role("button", name="Search").click()
    page.wait_for_url(re.compile("from=2030"))
    assert all_pages(page) == ids[-60:-30]


def test_the_filters_are_a_form_like_any_other(cli, page):
    add_runs(cli, [time.time()])
    page.goto("/")
    page.get_by_role("searchbox").focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    state = page.get_by_label("State", exact=True)
    expect(state).to_be_focused()
    expect(state).to_have_value("running")
    assert "status" not in page.url
    page.get_by_role("button", name="Search").press("Enter")
    expect(page.locator("#runs")).to_contain_text("No run matches")
    page.go_back()
    expect(page.locator("#runs h2")).to_have_text("Recent runs")
    expect(state).to_have_value("")


def test_a_run_s_time_leaves_out_its_queueing(cli, page):
    run_id = cli.run(MOVE, "-i", "customer=a", "--detach", code=0).json["id"]
    page.goto("/")
    expect(page.locator("#runs .number").last).to_have_text("\N{EN DASH}")
    with Writer(str(cli.journal)) as writer, writer.store.transaction():
        writer.store.execute("UPDATE runs SET created_at = created_at - 7200")
    cli("resume", run_id, code=0)
    expect(page.locator("#runs .number").last).to_have_text(re.compile(r"^[\d.]+m?s$"))
    assert re.search(r"Z +[\d.]+m?s$", cli("history").stdout.strip())
