import signal

from tests.support.dashboard import BOOKING


def test_only_its_own_host_names_are_answered(dashboard):
    port = dashboard.base_url.port
    for path in ("/", "/static/style.css"):
        for host, status in (
            (f"localhost:{port}", 200),
            (f"example.com:{port}", 400),
            ("127.0.0.1.example.com", 400),
        ):
            response = dashboard.get(path, headers={"Host": host})
            assert response.status_code == status
            assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_it_neither_creates_nor_changes_a_journal(cli, dashboard):
    assert "No runs yet" in dashboard.html()
    assert dashboard.get("/runs/last").status_code == 404
    assert list(cli.folder.iterdir()) == []

    run_id = cli.run(BOOKING).json["id"]
    before = cli.journal.read_bytes()
    for path in ("/", f"/runs/{run_id}"):
        assert run_id in dashboard.html(path)
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            assert dashboard.request(method, path).status_code == 405
    assert cli.journal.read_bytes() == before


def test_a_port_is_refused_until_ctrl_c_frees_it(cli, dashboard):
    dashboard.html()
    refusal = cli("dashboard", "--port", dashboard.base_url.port, code=2)
    assert "in use; choose another with --port" in refusal.stderr

    dashboard.process.send_signal(signal.SIGINT)
    assert "Traceback" not in cli.finish(dashboard.process, code=0).stderr


def test_without_its_extra_it_says_what_to_install(cli):
    cli.write("import sys; sys.modules['starlette'] = None", "sitecustomize.py")
    refusal = cli("dashboard", "--port", "0", env={"PYTHONPATH": str(cli.folder)}, code=2)
    assert "sagactl[dashboard]" in refusal.stderr
