from pathlib import Path


def test_failed_smoke_test_puts_the_last_release_back(run, standins):
    page = Path(run("release", 0, text="first").json["outputs"]["page"])
    before = standins.state("site")

    assert "the page is empty" in run("release", 3, text="").json["error"]
    assert page.read_text() == "first"
    assert standins.state("site") == before


def test_failed_first_release_leaves_nothing(run, standins):
    run("release", 3, text="")
    assert list((standins.folder / "site").iterdir()) == []
