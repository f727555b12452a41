import random

import httpx

from sagactl.actions import http_requests


def test_a_url_that_is_sent_as_written_is_one_that_httpx_leaves_alone():
    chance = random.Random(0)
    hosts = "a api.example.com a_b A.b xn--a a.xn--a é.fr 127.0.0.1 1.2.3.256 01.2.3.4 [::1] u:p@a"
    ports = ["", "", "", ":", ":80", ":443", ":080", ":8080", ":4430", ":0", ":x"]
    parts = [*"////??#.%@:+,=&~-_ \né|\\aZ9", "..", "%2F", "%zz", "orders", "v1.2"]
    ready = 0
    for _ in range(20_000):
        start = chance.choice(["http", "https", "HTTP"]) + "://" + chance.choice(hosts.split())
        rest = "".join(chance.choices(parts, k=chance.randrange(6)))
        text = start + chance.choice(ports) + chance.choice(["", "/", "/"]) + rest
        if http_requests._READY_URL.fullmatch(text):
            url = httpx.URL(text)
            assert (str(url), url.userinfo, bool(url.host)) == (text, b"", True)
            ready += 1
    assert ready > 500
