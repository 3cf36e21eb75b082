"""The way to the server. No name here is ever resolved: the proxies lead only to the test's own server."""

import pytest
from yarl import URL

from tests.support.cli import unstuck
from tests.support.front_door import CA, Issued
from unstuck.kube.proxies import proxy_for

BEHIND = {"server": "https://cluster.test:6443"}


@pytest.mark.parametrize(
    ("scheme", "kind", "variable"),
    [
        ("http://", "http", None),
        ("socks5://", "socks", None),
        ("", "http", "HTTPS_PROXY"),
        ("socks5h://", "socks", "https_proxy"),
    ],
)
def test_we_ask_a_proxy_what_kubectl_asks_it(door, monkeypatch, scheme, kind, variable):
    door.present(Issued("server", CA, "inner.test"))
    with door.proxy() as (port, asked):
        url = f"{scheme}me:p%40ss@127.0.0.1:{port}"
        monkeypatch.setenv(*((variable, url) if variable else ("NO_PROXY", "*")))
        door.kubeconfig(None, BEHIND | {"tls-server-name": "inner.test", "proxy-url": None if variable else url})
        door.by_both()
    assert asked == [(kind, "cluster.test:6443", "me:p@ss")] * 2


def test_plain_http_carries_impersonation_and_no_credentials(door):
    with door.proxy() as (port, _):
        cluster = {"server": "http://cluster.test", "proxy-url": f"http://127.0.0.1:{port}"}
        door.kubeconfig({"token": "t", "as": "viewer"}, cluster)
        assert door.by_both().headers == {"impersonate-user": ["viewer"]}


@pytest.mark.parametrize(("scheme", "says"), [("http", "HTTP status 407"), ("socks5", "not allowed")])
def test_a_proxy_that_refuses_is_named_without_its_password(door, scheme, says):
    with door.proxy(refuses=True) as (port, _):
        door.kubeconfig(None, BEHIND | {"proxy-url": f"{scheme}://me:hunter2@127.0.0.1:{port}"})
        done = unstuck("audit")
    assert done.exit_code == 2 and f"through the proxy {scheme}://127.0.0.1:{port}: " in done.stderr
    assert says in done.stderr and "hunter2" not in done.stderr


NO_PROXY = [
    ("10.96.0.1", "a.test, 10.96.0.0/12", True),
    ("10.96.0.1", "10.100.1.1/12", True),
    ("10.96.0.1", "10.0.0.0/16,fd00::/8,.0.1,junk/1", False),
    ("[::ffff:10.96.0.1]", "10.0.0.0/8", True),
    ("[fd00::1]", "fd00::/8", True),
    ("[fd00::1]", "fd00:0::1", True),
    ("[fd00::1]:6443", "[fd00::1]:6443", True),
    ("10.96.0.1", "10.96.0.1:443", True),
    ("10.96.0.1:6443", "10.96.0.1:443", False),
    ("api.corp.test", "CORP.test", True),
    ("corp.test", "corp.test", True),
    ("corp.test", ".corp.test,*.corp.test", False),
    ("api.corp.test", "*.corp.test", True),
    ("mycorp.test", "corp.test,10.0.0.0/8,:443", False),
    ("api.corp.test", "a,*", True),
    ("localhost", "", True),
    ("127.1.2.3", "", True),
    ("[::1]", "", True),
    ("api.corp.test", "", False),
]


@pytest.mark.parametrize(("server", "rules", "is_direct"), NO_PROXY)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, server, rules, is_direct):
    for name, value in {"HTTPS_PROXY": "upper:1", "https_proxy": "lower:1", "NO_PROXY": "", "no_proxy": rules}.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(URL(f"https://{server}"), "") == (None if is_direct else URL("http://upper:1"))
