import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.dashboard import BOOKING, Dashboard


def test_without_the_token_nothing_of_the_journal_is_told(cli, dashboard):
    run_id = cli.run(BOOKING).json["id"]
    with httpx.Client(base_url=dashboard.url, trust_env=False, verify=False) as stranger:
        for path in ("/", "/runs/last", f"/runs/{run_id}", "/nowhere", "/static/%2e%2e/runs/last"):
            for headers in (
                {},
                {"Accept": "text/html"},
                {"Authorization": "Bearer"},
                {"Authorization": f"Bearer {dashboard.token[:-1]}"},
                {"Authorization": "Bearer é".encode()},
            ):
                reply = stranger.get(path, headers=headers)
                if not path.startswith("/static"):
                    assert reply.status_code == (200 if "Accept" in headers else 401)
                for private in (run_id, "booking", dashboard.token):
                    assert private not in reply.text + str(reply.headers)
    assert dashboard.token not in dashboard.html()
    dashboard.process.send_signal(signal.SIGINT)
    assert dashboard.token not in cli.finish(dashboard.process, code=0).stderr


@pytest.mark.slow
def test_the_token_stays_out_of_links_and_away_from_other_ports(cli, dashboard, browser):
    heard = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path} {self.headers}")
            self.send_error(404)

    run_id = cli.run(BOOKING).json["id"]
    with (
        browser.new_context() as context,
        ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as other,
    ):
        page = context.new_page()
        page.goto(dashboard.url)
        expect(page.locator("h1")).to_have_text("Locked")
        page.goto(dashboard.address)
        page.locator(f"#run-{run_id} a").first.click()
        expect(page).to_have_url(f"{dashboard.url}runs/{run_id}")
        page.go_back()
        expect(page).to_have_url(dashboard.url)

        tab = context.new_page()
        tab.goto(f"{dashboard.url}runs/last#token=stale")
        expect(tab).to_have_url(f"{dashboard.url}runs/{run_id}")
        tab.reload()
        expect(tab.locator("h1")).to_contain_text(run_id)

        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
        assert page.evaluate("localStorage.length") == 0
        assert heard and dashboard.token not in str(heard)
        assert context.cookies() == []


@pytest.mark.slow
def test_a_restart_locks_open_pages_until_the_new_address_is_opened(cli, dashboard, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(dashboard.address)
        dashboard.process.send_signal(signal.SIGINT)
        cli.finish(dashboard.process, code=0)
        with Dashboard(cli, dashboard.base_url.port) as again:
            expect(page.locator("#pulse")).to_contain_text("Locked")
            context.new_page().goto(again.address)
            expect(page.locator("#pulse")).to_have_text("Live")
