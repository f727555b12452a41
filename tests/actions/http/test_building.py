import random

from sagactl.actions.http import building

HOSTS = "a api.example.com a_b xn--a a.xn--a A.com 127.0.0.1 256.1.1.1 01.2.3.4 1.2.3 é [::1] u@a"
PORTS = ["", "", "", ":", ":80", ":443", ":8080", ":080", ":0", ":99999", ":4430"]
PIECES = [*"////??..aZ0_~%:@,=+&-", *"# é\n\\{", "%2F", "%zz", "/..", "/."]


def test_a_url_that_skips_httpx_is_one_that_httpx_leaves_alone():
    chance, plain = random.Random(1), 0
    for _ in range(20_000):
        start = chance.choice(["http://", "https://", "HTTP://"]) + chance.choice(HOSTS.split())
        rest = "".join(chance.choices(PIECES, k=chance.randrange(6)))
        url = start + chance.choice(PORTS) + chance.choice(["", "/"]) + rest
        if building._PLAIN_URL.fullmatch(url):
            plain += 1
            assert building._parse_url(url) == (url, None)
    assert plain > 500
