import pytest
from playwright.sync_api import expect

from tests.support.dashboard import BOOKING

MARKUP = """"></pre><img src=x onerror=alert(1)><script>document.title='run'</script>"""


@pytest.mark.slow
def test_markup_is_shown_as_text_and_secrets_are_not_shown(cli, page):
    saga = """
        secrets: [TOKEN]
        inputs:
          note: {type: string}
          copy: {type: string}
        steps:
          - id: mint
            shell: echo minted-$((6000 + 789)); echo aside-$((6000 + 789)) >&2
            sensitive: true
            compensate: none
          - id: tell
            env:
              MINTED: ${{ steps.mint.stdout }}
              TOKEN: ${{ secrets.TOKEN }}
            shell: echo "$INPUT_NOTE $TOKEN $MINTED" | tee /dev/fd/2; exit 1
            on_failure: pause
            compensate: none
    """
    inputs = ["-i", f"note={MARKUP}", "-i", "copy=hunter2-token", "--key", "hunter2-token"]
    cli.run(saga, *inputs, env={"TOKEN": "hunter2-token"}, code=4)

    for path, place in (("/", ".why"), ("/runs/last", "samp")):
        page.goto(path)
        expect(page.locator(place).last).to_contain_text(f"{MARKUP} *** ***")
        assert page.locator("main img, main script").count() == 0
        assert "hunter2" not in page.content()
        assert "-6789" not in page.content()


@pytest.mark.slow
def test_a_new_run_appears_and_leaves_the_reader_undisturbed(cli, page):
    old = cli.run(BOOKING).json["id"]
    page.set_viewport_size({"width": 1000, "height": 400})
    page.goto("/")
    page.get_by_role("searchbox").fill("half a thou")
    page.locator(f"#run-{old} code").select_text()
    page.locator(f"#run-{old}").scroll_into_view_if_needed()

    new = cli.run(BOOKING, "-i", "stick=true", code=4).json["id"]
    expect(page.locator(f"#urgent-{new}")).to_contain_text("desk closed")
    expect(page.locator("#runs tbody a")).to_have_text([new, old])
    assert page.get_by_role("searchbox").input_value() == "half a thou"
    assert page.evaluate("getSelection().toString()") == old
    assert page.evaluate("scrollY") > 0
