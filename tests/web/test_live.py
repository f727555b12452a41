import pytest
from playwright.sync_api import expect

from tests.support.cli import wait_until

pytestmark = pytest.mark.slow

SAGA = r"""
    name: deploy
    secrets: [TOKEN]
    steps:
      - id: prepare
        shell: printf '1%%\r\033[32mprepared\033[0m\n'
        compensate: none
      - id: upload
        shell: |
          after() { until test -e "$1"; do sleep 0.05; done; }
          seq -f 'file %g' 40
          printf '\033[31m<b>%s\033[0m%s</b>\n%s\n' "${TOKEN:0:5}" "${TOKEN:5}" "${TOKEN:0:7}"
          after one; printf '%s\nsecond\n10%%\r55%%\r' "${TOKEN:7}"
          after two; printf '100%%\nthird\n'
          after three
        compensate: none
"""


def test_output_comes_masked_and_leaves_the_reader_undisturbed(cli, page):
    runner = cli.start("run", cli.write(SAGA), "--quiet", env={"TOKEN": "HUNTER2-QWERTY"})
    wait_until(lambda: list(cli.folder.rglob("*.live")))
    page.set_viewport_size({"width": 1000, "height": 600})
    page.goto("/runs/last")
    live = page.locator("pre.live")
    expect(live).to_contain_text("file 40\n<b>***</b>")
    assert "HUNT" not in page.content() and live.locator("b").count() == 0

    summary = page.locator("#attempts summary").first
    summary.click()
    ended = page.locator("#attempts samp").first
    expect(ended).to_have_text("prepared")
    ended.select_text()
    summary.focus()
    top = ended.bounding_box()["y"]
    (cli.folder / "one").touch()
    expect(live).to_contain_text("***\n***\nsecond\n55%")
    assert "HUNT" not in page.content() and "WERTY" not in page.content()
    expect(summary).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "prepared"
    assert ended.bounding_box()["y"] == pytest.approx(top, abs=2)

    live.evaluate("pre => pre.scrollTop = -200")
    (cli.folder / "two").touch()
    wait_until(lambda: "third" in next(cli.folder.rglob("*.live")).read_text())
    for _ in range(2):
        page.wait_for_event("requestfinished")
    assert "third" not in live.text_content()
    live.evaluate("pre => pre.scrollTop = 0")
    expect(live).to_contain_text("second\n100%\nthird")

    (cli.folder / "three").touch()
    cli.finish(runner, code=0)
    expect(live).to_have_count(0)
    expect(page.locator("#attempts samp").last).to_contain_text("third")
    assert "HUNT" not in page.content() and "WERTY" not in page.content()
