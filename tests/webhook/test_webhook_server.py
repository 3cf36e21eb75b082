"""The webhook as a server: bad requests, certificates, and shutting down."""

import asyncio
import base64
import copy
import http.client
import json
import random
import ssl
import time

import pytest

from tests.support.objects import obj
from tests.support.server_version import OWN_REFUSAL
from tests.support.sets import claim, db, sized
from tests.support.space import repeatedly
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.config.model import Config
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import WEBHOOK_PORT, Release
from unstuck.formats import annotations
from unstuck.kube.objects import dig
from unstuck.kube.resources import MUTATING_WEBHOOKS, SECRET, STATEFUL_SET
from webhook import authorities
from webhook.mutate import Mutator
from webhook.review import parse

NAME, HOSTNAME = "kube-unstuck", "kube-unstuck.kube-unstuck.svc"
EXPIRY = "unstuck_certificate_expiry_timestamp_seconds"


def bundle(cluster):
    return dig(cluster.api.get(MUTATING_WEBHOOKS, "", NAME)["webhooks"][0], "clientConfig", "caBundle")


def connect(host, trusted):
    """As the API server does: by the Service's name, trusting only the bundle."""
    context = ssl.create_default_context(cadata=base64.b64decode(trusted).decode())
    connection = http.client.HTTPConnection(host, WEBHOOK_PORT, timeout=20)
    connection.connect()
    connection.sock = context.wrap_socket(connection.sock, server_hostname=HOSTNAME)
    return connection


def post(connection, body, path="/mutate", **more):
    connection.request("POST", path, body, **more)
    response = connection.getresponse()
    return response.status, response.read().decode()


def review(old, new):
    request = {
        "uid": "1",
        "operation": "UPDATE",
        "kind": {"group": "apps", "kind": "StatefulSet"},
        "userInfo": {"username": "u"},
        "dryRun": True,
    }
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": request | {"object": new, "oldObject": old},
    }


def shrink(space):
    old, new = (one | {"metadata": {"name": "db", "namespace": space.name, "uid": "1"}} for one in (sized("2Gi"), db()))
    return json.dumps(review(old, new))


def test_a_bad_request_gets_a_status_and_a_cause(cluster, running):
    for body, path, status, says in (
        (b"{", "/mutate", 400, "no AdmissionReview"),
        (b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}', "/validate", 400, "`request`"),
        (json.dumps(review(db(), db())).replace('"kind": {', '"other": {'), "/mutate", 400, "`kind`"),
        (json.dumps(review(db(), sized("lots"))), "/mutate", 400, "must be a quantity"),
        (json.dumps(review(db(), "DEEP")).replace('"DEEP"', '{"a":' * 100_000), "/mutate", 400, "nested too deeply"),
        (b" " * ((7 << 20) + 1), "/mutate", 413, "7 MiB"),
        (iter([b" " * (1 << 20)] * 8), "/mutate", 413, "7 MiB"),
        (b"{}", "/other", 404, "/mutate"),
    ):
        answer = post(connect(running.webhook.host, bundle(cluster)), body, path)
        assert answer[0] == status and says in answer[1]


def test_copies_of_an_update_share_a_decision_but_not_with_another_user_or_a_later_copy():
    looks = []

    class OffEverywhere(Inquiry):
        async def namespace_mode(self, namespace):
            looks.append(namespace)
            return annotations.Mode.OFF

    async def ask():
        mutator, body = Mutator(OffEverywhere(None, None, Config())), json.dumps(review(sized("2Gi"), db()))
        bodies = [body] * 9 + [body.replace('"u"', '"other"')]
        await asyncio.gather(*(mutator.answer(parse(one.encode())) for one in bodies))
        assert len(looks) == 2
        await asyncio.sleep(0.001)  # the loop turns between two requests
        await mutator.answer(parse(bodies[-1].encode()))
        assert len(looks) == 3
        while len(looks) == 3:
            assert (await mutator.answer(parse(body.encode())))["allowed"]
            await asyncio.sleep(0)

    asyncio.run(asyncio.wait_for(ask(), 30))


JUNK = [
    None,
    True,
    -1,
    1e308,
    2**70,
    "",
    "\0\x1b",
    "1e999999",
    "x" * 5000,
    [],
    [None],
    [[]],
    {},
    {"": {}},
    "DEEP",
    {"name": []},
]


def spoil(document, dice):
    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    for _ in range(dice.randint(1, 3)):
        node, key = dice.choice(list(places(document)))
        if dice.random() < 0.25:
            del node[key]
        else:
            node[key] = copy.deepcopy(dice.choice(JUNK))
    depth = dice.choice([50, 900, 20_000])
    text = json.dumps(document).replace('"DEEP"', "[" * depth + "]" * depth)
    return text[: dice.randrange(len(text))] if dice.random() < 0.05 else text


def test_thousands_of_bad_reviews_give_no_5xx_and_no_growth(space, running):
    old = space.start(db())
    del old["metadata"]["managedFields"], old["metadata"]["annotations"]
    pairs = []
    for asked in (sized("512Mi"), db(claim(), claim("wal"), labels={"a": "b"}), sized("2Gi")):
        new = old | {"spec": old["spec"] | asked["spec"]}
        asked = json.dumps(
            {"version": 1, "uid": old["metadata"]["uid"], "fields": {"serviceName": "x"}, "template": {}}
        )
        pending = old | {"metadata": old["metadata"] | {"annotations": {annotations.PENDING: asked}}}
        pairs += [(old, new), (pending, new), (old, pending)]
    dice, connection, statuses, memory = random.Random(1), connect(running.webhook.host, bundle(space.cluster)), [], []
    for _ in range(3):
        for index in range(1200):
            body = spoil(json.loads(json.dumps(review(*dice.choice(pairs)))), dice)
            statuses.append(post(connection, body, "/validate" if index % 5 == 0 else "/mutate")[0])
        for _ in range(5):
            statuses.append(post(connect(running.webhook.host, bundle(space.cluster)), b" " * (8 << 20))[0])
        memory.append(running.webhook.metric("process_resident_memory_bytes"))
    assert set(statuses) == {200, 400, 413} and statuses.count(200) > 500
    assert memory[-1] - memory[0] < 8 << 20


def test_an_overwritten_bundle_and_a_deleted_secret_are_repaired(space, plant):
    plant.run({"timings": {"certificateCheck": "500ms"}}, auditor=False)
    api, trusted = space.api, bundle(space.cluster)
    wrong = authorities.bundle(authorities.renewed([], time.time(), 3600))
    patch = [{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": wrong}]
    space.cluster.run("kubectl", "patch", "mutatingwebhookconfiguration", NAME, "--type=json", "-p", json.dumps(patch))
    api.delete(SECRET, NAME, f"{NAME}-ca")
    wait_for(lambda: bundle(space.cluster) == trusted and api.get(SECRET, NAME, f"{NAME}-ca"), "the repair")


@pytest.mark.parametrize("helm", ["helm3", "helm"])
def test_it_serves_through_an_upgrade_and_leaves_only_harmless_things_when_uninstalled(space, plant, helm):
    def uninstall():
        plant.stop()
        plant.values = None
        space.cluster.run(helm, "uninstall", NAME, "-n", NAME, "--ignore-not-found")

    uninstall()
    assert "unstuck audit" in plant.release.install({}, helm)
    plant.webhook = plant.release.start("webhook")
    space.start(db())
    with repeatedly(lambda: space.apply(sized("512Mi"), check=False).stderr) as answers:
        wait_for(lambda: answers and "new-claims-only" in answers[-1], "the API server to trust the webhook")
        answers.clear()
        plant.release.install({"config": {"budget": {"fixes": 3}}}, helm)
        wait_for(lambda: answers, "an answer")
    assert all("new-claims-only" in answer for answer in answers)
    space.api.create(obj("v1", "Secret", f"journal-{helm}"), NAME)
    uninstall()
    assert (
        space.cluster.run(
            "kubectl", "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o=name"
        ).stdout
        == ""
    )
    assert space.api.get(SECRET, NAME, f"journal-{helm}")


def test_two_replicas_rotate_their_certificates_under_load_with_no_failed_request(space, plant):
    plant.stop()
    plant.values = None
    plant.release.install({"certificateLifetime": "36s"})
    space.cluster.run("kubectl", "-n", NAME, "delete", "secret", f"{NAME}-ca", "--ignore-not-found")
    replicas = [plant.release.start("webhook", host=host, wait=False) for host in ("", plant.release.spare_address())]
    try:
        for replica in replicas:
            space.cluster.wait_while_running(
                replica.process, lambda replica=replica: replica.fetch("/readyz"), "a replica"
            )
        space.start(db())
        first, body, smaller = (
            replicas[0].metric(EXPIRY),
            shrink(space),
            {"spec": {"volumeClaimTemplates": [claim(size="1Mi")]}},
        )

        def through_the_api_server():
            with pytest.raises(Exception, match=f"shrink|{OWN_REFUSAL}") as refusal:
                space.api.patch(STATEFUL_SET, space.name, "db", smaller)
            return "shrink" in str(refusal.value)

        def on_new_connections():
            time.sleep(0.02)  # the pace of the load, not a wait
            return all(post(connect(replica.host, bundle(space.cluster)), body)[0] == 200 for replica in replicas)

        with repeatedly(lambda: through_the_api_server() and on_new_connections(), 50_000) as results:
            wait_for(lambda: time.time() > first + 1, "the first CA to expire")
            wait_for(lambda: len(results) > 100, "enough requests")
        assert set(results) == {True}
        assert all(replica.metric(EXPIRY) > first for replica in replicas)
    finally:
        for replica in replicas:
            replica.process.stop()
        space.api.delete(SECRET, NAME, f"{NAME}-ca")


def test_cert_managers_files_are_reloaded_and_a_broken_pair_is_ignored(space):
    folder, host = space.folder, Release.spare_address()

    def issue(days):
        (authority,) = authorities.renewed([], time.time(), days * 86400)
        pair = authorities.leaf(authority, [HOSTNAME], time.time())
        (folder / "tls.crt").write_bytes(pair.certificate)
        return authorities.bundle([authority]), pair.key

    trusted, key = issue(1)
    (folder / "tls.key").write_bytes(key)
    flags = ["--namespace=x", f"--listen={host}:{WEBHOOK_PORT}", f"--metrics-listen={host}:0", f"--tls-dir={folder}"]
    process = space.cluster.spawn("with-files", [*space.cluster.command("unstuck"), "webhook", *flags])

    def serves(trusted):
        space.cluster.wait_while_running(
            process, lambda: post(connect(host, trusted), shrink(space))[0] == 200, "the certificate"
        )
        return True

    assert serves(trusted)
    renewed, key = issue(2)
    wait_for(lambda: "not a matching pair" in process.log.read_text(), "the half-written pair to be noticed")
    assert serves(trusted)
    (folder / "tls.key").write_bytes(key)
    assert serves(renewed) and process.stop() == 0


def test_on_sigterm_a_request_that_is_under_way_is_answered(space, plant):
    plant.run(auditor=False).stop_webhook()
    webhook = plant.release.start("webhook", server=plant.relay.url)

    def terminate(call):
        if call.path.endswith(f"/namespaces/{space.name}"):
            webhook.process.child.terminate()
            wait_for(lambda: not listening(), "it to stop listening")

    def listening():
        try:
            connect(webhook.host, trusted).close()
        except OSError:
            return False
        return True

    trusted, plant.relay.before = bundle(space.cluster), terminate
    status, answer = post(connect(webhook.host, trusted), shrink(space))
    assert (status, webhook.process.child.wait()) == (200, 0) and "cannot shrink" in answer


@pytest.mark.parametrize("daemon", ["webhook", "auditor"])
def test_a_busy_port_is_one_clear_message(cluster, running, daemon):
    busy = f"{running.webhook.host}:{running.webhook.metrics_port}"
    listen = ["--listen=127.0.0.1:0"] * (daemon == "webhook")
    done = cluster.run("unstuck", daemon, "--namespace=x", f"--metrics-listen={busy}", *listen, check=False)
    assert (done.returncode, done.stderr) == (2, f"unstuck: cannot listen on {busy}: Address already in use\n")
