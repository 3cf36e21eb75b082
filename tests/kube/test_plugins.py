"""Credential plugins, as EKS, GKE and AKS use them."""

import asyncio
import json
import os
import pty
import subprocess
import sys
from contextlib import nullcontext, suppress

import pytest

from tests.support.cli import unstuck
from tests.support.front_door import CA, Issued
from unstuck.errors import UnstuckError
from unstuck.kube.client import KubeError, connect

V1, BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00+02:00"


def answering(door, version=V1, **status):
    door.write("answer", json.dumps({"kind": "ExecCredential", "apiVersion": version, "status": status}))


def plugin(door, script="", cluster=None, **settings):
    """It lies beside the kubeconfig, and adds a line to `runs` each time."""
    start = f'#!/bin/sh\ncd "{door.folder}"\necho >> runs\n'
    door.write("home/.kube/bin/login", f"{start}{script}\ncat answer\n").chmod(0o700)
    entry = {"apiVersion": V1, "command": "./bin/login", "interactiveMode": "IfAvailable", **settings}
    door.kubeconfig({"exec": entry}, cluster)


def runs(door):
    return len((door.folder / "runs").read_text())


def connected(work):
    async def run():
        async with connect() as kube:
            await work(lambda method="GET": kube.request(method, "/version"))

    asyncio.run(run())


def tokens(door):
    return [one.headers["authorization"][0].removeprefix("Bearer ") for one in door.knocks]


EXTENSIONS = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "none": None, "list": []}}]


@pytest.mark.parametrize(
    ("settings", "cluster"),
    [
        ({"apiVersion": BETA, "interactiveMode": None}, None),
        ({"provideClusterInfo": True}, None),
        ({"provideClusterInfo": True}, {"extensions": EXTENSIONS, "tls-server-name": "cluster.test"}),
    ],
    ids=["beta", "cluster", "extension"],
)
def test_a_plugin_is_told_what_kubectl_tells_it(door, monkeypatch, settings, cluster):
    monkeypatch.setenv("PROFILE", "inherited")
    monkeypatch.setenv("REGION", "inherited")
    script = 'echo $KUBERNETES_EXEC_INFO >> told; echo "$1|$2|$PROFILE|$REGION|$(cat)" >> given'
    plugin(door, script, cluster, args=["a b", "$HOME"], env=[{"name": "PROFILE", "value": "own"}], **settings)
    answering(door, settings.get("apiVersion", V1), token="t")
    door.by_both()
    theirs, ours = map(json.loads, (door.folder / "told").read_text().splitlines())
    assert ours == theirs and ("cluster" in ours["spec"]) == ("provideClusterInfo" in settings)
    assert (door.folder / "given").read_text() == "a b|$HOME|own|inherited|\n" * 2


def test_a_plugin_may_give_a_client_certificate_and_replace_it(door):
    def issuing(name, expires):
        one = Issued(name, CA)
        answering(door, clientCertificateData=one.certificate, clientKeyData=one.key, expirationTimestamp=expires)

    plugin(door)
    issuing("first", PAST)
    assert door.by_both().client == "first"

    async def work(ask):
        issuing("second", FUTURE)
        await ask()

    connected(work)
    assert door.knocks[-1].client == "second"


def test_a_plugin_runs_again_only_when_its_token_expires_or_is_refused(door, monkeypatch):
    monkeypatch.setattr("unstuck.kube.credentials._REREAD_SECONDS", -1)
    plugin(door)
    answering(door, token="expired", expirationTimestamp=PAST)

    async def work(ask):
        answering(door, token="good", expirationTimestamp=FUTURE)
        await asyncio.gather(ask(), ask(), ask())
        await ask()
        assert (runs(door), tokens(door)) == (2, ["good"] * 4)
        answering(door, token="newer")
        door.answer = lambda knock: (200 if "newer" in repr(knock) else 401, {})
        await ask()
        await ask()
        assert (runs(door), tokens(door)[4:]) == (3, ["good", "newer", "newer"])

    connected(work)


def test_a_plugin_that_fails_later_sends_nothing_and_is_tried_again(door):
    plugin(door, "test -e broken && exit 3")
    answering(door, token="t", expirationTimestamp=PAST)

    async def work(ask):
        broken = door.write("broken", "")
        with pytest.raises(KubeError, match="exited with status 3") as failure:
            await ask()
        assert failure.value.transient and not door.knocks
        broken.unlink()
        await ask()

    connected(work)


@pytest.mark.parametrize(
    ("script", "settings", "says"),
    [
        ("", {"command": "no-such", "installHint": "Get it:\n  brew \x1b[2J\n"}, "installed\nGet it:\n  brew \\x1b[2J"),
        ("echo hunter2; exit 1", {}, "exited with status 1"),
        ("echo '{hunter2'", {}, "did not print a valid ExecCredential"),
        ("", {"apiVersion": BETA}, f'answered in "{V1}"'),
        ("", {"apiVersion": f"{V1}alpha1"}, "v1alpha1"),
        ("", {"interactiveMode": None}, "needs an interactiveMode"),
        ("", {"interactiveMode": "Always"}, "standard input is not a terminal"),
        ("sed s/token/clientKeyData/ answer; exit", {}, "a client certificate with its key"),
    ],
    ids=["missing", "fails", "garbage", "other-version", "alpha", "no-mode", "always", "half"],
)
def test_a_plugin_that_kubectl_cannot_use_is_one_clear_error(door, monkeypatch, script, settings, says):
    monkeypatch.setattr(os, "isatty", lambda _: False)  # also under `pytest -s`
    plugin(door, script, **settings)
    answering(door, token="hunter2")
    assert not door.by_kubectl()
    done = unstuck("audit")
    assert done.exit_code == 2 and says in done.stderr and "hunter2" not in done.stderr and not door.knocks


def test_a_plugin_prompts_on_the_terminal_and_the_spinner_keeps_out_of_it(door):
    # The pause lets several of the spinner's frames fall due between the prompt's two halves.
    prompt = "printf Pass >&2; sleep 0.3; printf 'word: ' >&2; read typed"
    plugin(door, f'{prompt}; echo "$KUBERNETES_EXEC_INFO" > told; sed "s/TYPED/$typed/" answer; exit')
    answering(door, token="TYPED")
    door.answer = lambda knock: (403, {})
    ours, theirs = pty.openpty()
    command, env = [sys.executable, "-m", "unstuck", "audit"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env), open(ours, "r+b", 0) as screen:
        os.close(theirs)
        shown = b""
        while b"word: " not in shown:
            shown += screen.read(4096)
        screen.write(b"sesame\n")
        with suppress(OSError):  # which is how a terminal ends
            while more := screen.read(4096):
                shown += more
    assert b"Reading the cluster" in shown and b"\x1b[?25hPassword: sesame\r\n" in shown
    assert tokens(door) == ["sesame"] and json.loads((door.folder / "told").read_text())["spec"]["interactive"]


def test_manifests_on_standard_input_leave_a_plugin_to_run_without_it(door):
    plugin(door, 'echo "$KUBERNETES_EXEC_INFO$(cat)" > told; echo "Open the browser" >&2')
    answering(door, token="t")
    door.answer = lambda knock: (404, {})
    manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
    command = [sys.executable, "-m", "unstuck", "plan", "-f", "-"]
    done = subprocess.run(command, input=manifest, capture_output=True, text=True)
    assert (done.returncode, done.stderr, tokens(door)) == (0, "Open the browser\n", ["t"])
    assert json.loads((door.folder / "told").read_text())["spec"] == {"interactive": False}


@pytest.mark.parametrize(
    ("policy", "may_run"),
    [
        ("aliases: []", True),
        ("credentialPluginPolicy: AllowAll", True),
        ("credentialPluginPolicy: DenyAll", False),
        ("credentialPluginPolicy: denyall", False),
        ("credentialPluginPolicy: [", False),
        ("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [command: LOGIN]", True),
        ("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [name: LOGIN]", True),
        ("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [command: login]", False),
    ],
)
def test_a_plugin_runs_only_if_the_kuberc_allows_it(door, monkeypatch, policy, may_run):
    plugin(door)
    answering(door, token="t")
    door.write("home/.kube/kuberc", policy.replace("LOGIN", str(door.folder / "home/.kube/bin/login")))
    with nullcontext() if may_run else pytest.raises(UnstuckError, match=r"is not run: .*kuberc"):
        door.by_us()
    assert (door.folder / "runs").exists() == may_run
    monkeypatch.setenv("KUBERC", "off")
    assert door.by_us()
