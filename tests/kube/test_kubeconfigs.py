"""Given the same files, we show a server the same identity as the real kubectl does, or say why we cannot."""

import json
import os
import subprocess
import time

import pytest

from tests.support.cli import unstuck
from tests.support.front_door import CA, Issued, encoded

ALICE = Issued("alice", CA)
CERTIFICATE = {"client-certificate-data": encoded(ALICE.certificate), "client-key-data": encoded(ALICE.key)}
VIEWER = {
    "token": "t",
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["a", "b c"],
    "as-user-extra": {"acme.com/100% team": ["x", "y"]},
}
NEVER_RUN = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"}
NO_CA = {"certificate-authority-data": None}


def oidc(expires):
    claims = encoded(json.dumps({"exp": int(expires)})).rstrip("=")
    config = {"id-token": f"e30.{claims}.hunter2", "idp-issuer-url": "https://127.0.0.1:1", "client-id": "c"}
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.mark.parametrize(
    ("user", "cluster", "shows"),
    [
        (VIEWER, None, "impersonate-extra-acme.com%2f100%25%20team"),
        (CERTIFICATE | {"token": "t"}, None, "alice"),
        ({"username": "bob", "password": "pä:ss"}, None, "Basic"),
        ({"token": "t", "exec": NEVER_RUN}, None, "Bearer t"),
        (CERTIFICATE | {"exec": NEVER_RUN}, None, "alice"),
        ({"token": "t", "tokenFile": "missing", "as": None, "from-the-future": 1}, None, "Bearer t"),
        (oidc(time.time() + 86400), None, "Bearer e30."),
        (None, NO_CA | {"insecure-skip-tls-verify": True}, "Bearer t"),
        (None, {"disable-compression": True}, "compresses=False"),
        (None, {"certificate-authority-data": encoded(f"# Zürich\n{Issued('old').certificate}{CA.certificate}")}, "t"),
    ],
    ids=["as", "both", "basic", "token", "certificate", "fallback", "oidc", "insecure", "plain", "bundle"],
)
def test_we_send_what_kubectl_sends(door, user, cluster, shows):
    door.kubeconfig(user, cluster)
    assert shows in repr(door.by_both())


@pytest.mark.parametrize("flags", [["--as=bob"], ["--as-group=c", "--as-group=d,e"], ["--as=bob", "--as-uid=8"]])
def test_each_flag_replaces_only_its_own_key(door, flags):
    door.kubeconfig(VIEWER)
    theirs = door.by_kubectl(*flags)
    door.answer = lambda knock: (403, {})
    assert unstuck("audit", *flags).exit_code == 2
    assert door.knocks == [theirs, theirs] and theirs != door.by_kubectl()


def test_the_first_file_with_an_entry_gives_all_of_it_and_paths_start_from_that_file(door, monkeypatch):
    paths = {"tokenFile": "../token", "token": "stale", "client-certificate": "tls/c", "client-key": "tls/k"}
    whole = door.settings(paths, NO_CA | {"certificate-authority": "ca.crt"})
    for name, text in {"token": " fresh\n", "a/tls/c": ALICE.certificate, "a/tls/k": ALICE.key}.items():
        door.write(name, text)
    door.write("b/ca.crt", CA.certificate)
    door.write("empty", "")
    door.write("remark", "# nothing yet\n")
    door.write("a/config", json.dumps({"users": whole["users"], "clusters": None, "current-context": ""}))
    door.write("b/config", json.dumps(whole | {"users": [{"name": "u", "user": VIEWER}]}))
    door.write("c/config", json.dumps(door.settings() | {"current-context": "other"}))
    monkeypatch.chdir(door.folder)
    monkeypatch.setenv("KUBECONFIG", "empty:missing::remark:a/config:b/config:c/config")
    knock = door.by_both()
    assert (knock.client, knock.headers) == ("alice", {"authorization": ["Bearer fresh"]})


def test_netrc_plays_no_part(door):
    door.write("home/.netrc", "default login me password mine\n").chmod(0o600)
    door.kubeconfig(CERTIFICATE, {"server": f"https://localhost:{door.port}", "tls-server-name": "cluster.test"})
    assert door.by_both().headers == {}


def test_a_server_may_have_a_path(door):
    door.kubeconfig(None, {"server": f"https://127.0.0.1:{door.port}/k8s/clusters/c-1/"})
    subprocess.run([door.kubectl, "version"], capture_output=True)  # `get --raw` drops the path
    assert door.knocks[:1] == [door.by_us()] and [one.path for one in door.knocks] == ["/k8s/clusters/c-1/version"] * 2


def test_a_kubeconfig_may_be_a_pipe(door):
    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as stream:
        json.dump(door.settings(), stream)
        stream.close()
        assert door.by_us(f"/dev/fd/{reading}").headers == {"authorization": ["Bearer t"]}


def test_an_intermediate_ca_is_enough(door):
    middle = Issued("middle", CA, is_ca=True)
    door.present(Issued("server", middle, "127.0.0.1"))
    door.kubeconfig(None, {"certificate-authority-data": encoded(middle.certificate)})
    door.by_both()


def refusal(door, *flags):
    done = unstuck("audit", *flags)
    assert done.exit_code == 2 and not door.knocks and "hunter2" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("user", "cluster", "says"),
    [
        ({"token": "t", "as-groups": ["a"]}, None, "need a user to impersonate"),
        ({"token": "t", "as": "a\nb"}, None, "control character"),
        ({"token": "t", "as": "a", "as-groups": "b"}, None, "expected array, got str at as-groups"),
        ({"token": "hunter2", "username": "a"}, None, "both a token and a password"),
        ({"token": "hunter2\nmore"}, None, "line break"),
        ({"tokenFile": "missing"}, None, ".kube/missing cannot be read"),
        (CERTIFICATE | {"client-key-data": None}, None, "no client-key"),
        (CERTIFICATE | {"client-key-data": encoded(CA.key)}, None, "key values mismatch"),
        (CERTIFICATE | {"client-key-data": "hunter2!"}, None, "client-key-data is not base64"),
        ({"auth-provider": {"name": "gcp"}}, None, "use gke-gcloud-auth-plugin"),
        (oidc(0), None, '"oidc" is missing or has expired'),
        (None, {"insecure-skip-tls-verify": True}, "both insecure-skip-tls-verify and"),
        (None, {"certificate-authority": "ca.crt"}, "both certificate-authority and"),
        (None, {"certificate-authority-data": encoded("text")}, "no valid PEM"),
        (None, {"certificate-authority-data": encoded(Issued("other").certificate)}, "certificate verify failed"),
        (None, {"tls-server-name": "other.test"}, "not valid for 'other.test'"),
        (None, {"proxy-url": "socks4://a:hunter2@127.0.0.1:1"}, 'proxy-url has the scheme "socks4"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_kubectl_refuses_we_refuse_by_name(door, user, cluster, says):
    door.kubeconfig(user, cluster)
    assert not door.by_kubectl()
    assert says in refusal(door)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('"token"', '"as-group": "a", "token"', 'the key "as-group", which impersonates nobody'),
        ('"user": "u"', '"user": "u", "as": "viewer"', 'the context "x" has the key "as"'),
        ('"token"', '"as": " ", "token"', "it is blank"),
        ('"user": "u"', '"user": "v"', 'it has no user "v", only "u"'),
        ('"users": [', '"users": [{"name": "u"}, ', 'two of the user "u"'),
        ("https://", "https://a:hunter2@", "a password in the server's URL"),
        ("{", "a: *hunter2\nb: {", "line 1, is not valid YAML"),
    ],
    ids=lambda value: value[:12],
)
def test_a_kubeconfig_that_would_not_do_what_it_says_is_refused(door, old, new, says):
    path = door.kubeconfig()
    path.write_text(path.read_text().replace(old, new, 1))
    assert says in refusal(door)


def test_an_empty_as_is_refused(door):
    door.kubeconfig()
    assert "your own rights" in refusal(door, "--as=")


def test_restore_keeps_as_for_the_claim_and_impersonates_with_as_user(door):
    door.kubeconfig()
    door.answer, restore = lambda knock: (403, {}), ("restore", "-n", "shop", "data")
    for meant_as_a_user in (["--as=alice@example.com"], ["--as=viewer", "--as-group=a"]):
        assert "give --as-user" in unstuck(*restore, *meant_as_a_user).stderr and not door.knocks
    unstuck(*restore, "--as=data-old")
    unstuck(*restore, "--as=data-old", "--as-user=viewer", "--as-group=a")
    assert [one.headers.get("impersonate-user") for one in door.knocks] == [None, ["viewer"]]
