"""Credentials that change under a running process, and a server that asks us to wait."""

import asyncio
import json
from contextlib import nullcontext

import pytest
from kubernetes.config import incluster_config

from auditor.watch import Watch
from tests.kube.test_plugins import connected, tokens
from tests.support.front_door import CA, Issued, encoded
from unstuck.audit.cache import Cache
from unstuck.audit.feeds import feeds_of
from unstuck.audit.inputs.workloads import PODS
from unstuck.audit.reader import Reader
from unstuck.config.timings import Timings
from unstuck.kube import credentials
from unstuck.kube.client import KubeError, Query, connect
from unstuck.kube.impersonation import Impersonation
from unstuck.kube.installation import Installation


@pytest.fixture
def every_minute_has_passed(monkeypatch):
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", -1)


def in_files(door, token, authority):
    door.write("token", token)
    door.write("ca.crt", authority.certificate)


def in_a_pod(door, monkeypatch):
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(door.folder / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(door.folder / "ca.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(door.port))
    return in_files


def beside_the_kubeconfig(door, _monkeypatch):
    cluster = {"certificate-authority": str(door.folder / "ca.crt"), "certificate-authority-data": None}
    door.kubeconfig({"tokenFile": str(door.folder / "token")}, cluster)
    return in_files


def in_the_kubeconfig(_door, _monkeypatch):
    return lambda door, token, ca: door.kubeconfig(
        {"token": token}, {"certificate-authority-data": encoded(ca.certificate)}
    )


@pytest.mark.parametrize("place", [in_a_pod, beside_the_kubeconfig, in_the_kubeconfig])
def test_no_request_fails_when_the_token_or_the_ca_is_rotated(door, monkeypatch, place):
    store, newer = place(door, monkeypatch), Issued("newer")
    store(door, "first", CA)

    async def work(ask):
        await ask()
        store(door, "second", CA)
        door.answer = lambda knock: (401 if "first" in repr(knock) else 200, {})
        await ask()
        door.present(Issued("server", newer, "127.0.0.1"))
        with pytest.raises(KubeError, match="certificate verify failed"):
            await ask()
        store(door, "second", newer)
        await ask()

    connected(work)
    assert [token.split()[-1] for token in tokens(door)] == ["first", "first", "second", "second"]


def test_a_refused_token_that_has_no_successor_is_sent_once(door):
    door.kubeconfig()
    door.answer = lambda knock: (401, {})
    with pytest.raises(KubeError, match="does not accept these credentials"):
        door.by_us()
    assert len(door.knocks) == 1


def test_a_client_certificate_is_replaced_once_its_key_has_followed(door, every_minute_has_passed):
    first, second = Issued("first", CA), Issued("second", CA)
    certificate, key = door.write("tls.crt", first.certificate), door.write("tls.key", first.key)
    door.kubeconfig({"client-certificate": str(certificate), "client-key": str(key)})

    async def work(ask):
        certificate.write_text(second.certificate)
        await ask()
        key.write_text(second.key)
        await ask()

    connected(work)
    assert [one.client for one in door.knocks] == ["first", "second"]


def test_an_edit_of_the_kubeconfig_never_changes_the_cluster_or_the_user(door, every_minute_has_passed):
    path = door.kubeconfig({"token": "mine"})
    switched = door.settings({"token": "mine"}) | {"current-context": "y"}
    switched["contexts"] = [{"name": name, "context": {"cluster": "c", "user": "admin"}} for name in "xy"]
    switched["users"].append({"name": "admin", "user": {"token": "admin"}})
    elsewhere = door.settings({"token": "other"}, {"server": "https://127.0.0.1:1"})

    async def work(ask):
        for text in (*map(json.dumps, (switched, elsewhere, door.settings({"token": "admin", "as": "a"}))), "{", ""):
            path.write_text(text)
            await ask()

    connected(work)
    assert tokens(door) == ["mine"] * 5


def test_in_a_pod_the_flags_impersonate_and_an_empty_kubeconfig_is_passed_over(door, monkeypatch):
    in_a_pod(door, monkeypatch)(door, "t", CA)
    door.write("home/.kube/config", "")
    assert door.by_us(None, None, Impersonation("viewer")).headers["impersonate-user"] == ["viewer"]


@pytest.mark.parametrize(
    ("method", "status", "header", "waits"),
    [
        ("GET", 429, "20", [20]),
        ("GET", 429, "soon", [0]),
        ("GET", 429, "3600", []),
        ("DELETE", 503, "3", [3]),
        ("DELETE", 429, "20", []),
    ],
)
def test_retry_after_is_waited_for_unless_it_is_too_long(door, monkeypatch, method, status, header, waits):
    waited, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: (seconds and waited.append(int(seconds))) or sleep(0))
    door.kubeconfig()
    door.answer = lambda knock: (200, {}) if len(door.knocks) > 1 else (status, {"Retry-After": header})
    with nullcontext() if waits else pytest.raises(KubeError, match="429"):
        connected(lambda ask: ask(method))
    assert waited == waits and len(door.knocks) == len(waits) + 1


@pytest.mark.parametrize(("header", "wait"), [("20", 20), ("3600", 60)])
def test_a_watch_that_is_turned_away_waits_as_it_is_asked_to(door, monkeypatch, header, wait):
    async def stop_at_the_pause(seconds):
        if seconds:
            raise InterruptedError(seconds)

    async def watch():
        async with connect() as kube:
            (feed,) = feeds_of(Cache([PODS]))
            feed.set_version("1")
            await Watch(
                Reader(kube, Installation()), feed, lambda *_: None, Timings(), None, Query(PODS.resource)
            ).run()

    door.kubeconfig()
    door.answer = lambda knock: (429, {"Retry-After": header})
    monkeypatch.setattr(asyncio, "sleep", stop_at_the_pause)
    with pytest.raises(InterruptedError, match=f"^{wait}"):
        asyncio.run(watch())
