"""The config file, and finding the cluster."""

import asyncio
import json

import pytest
from kubernetes.config import incluster_config

from tests.support.cli import unstuck
from unstuck.config import model as config
from unstuck.demo.cluster.processes import free_ports
from unstuck.errors import UnstuckError
from unstuck.formats.annotations import Mode
from unstuck.kube import credentials, selectors
from webhook import authorities


@pytest.fixture
def load(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return config.load(tmp_path / "config.yaml")

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_reads_what_people_write(load, encoding):
    loaded = load(
        "---\r\n# ours\r\nbudget:\r\nchecks:\r\n"
        "  ztp-lock: {mode: off}\r\n  orphaned-claim: {after: 1h30m, keepFor: 14d}\r\n---\r\n",
        encoding,
    )
    assert (
        loaded.check_mode("ztp-lock") is Mode.OFF and loaded.checks.ztp_lock.after == 120 and loaded.budget.fixes == 10
    )
    assert (loaded.checks.orphaned_claim.after, loaded.checks.orphaned_claim.keep_for) == (5400, 14 * 86400)
    assert load("# nothing\n") == config.Config()


def lock(entry):
    return "checks: {custom-lock: {locks: [{" + entry + "}]}}"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (
            "mode: fix\nchecks:\n  orphaned-claims: {}",
            "line 3: checks.orphaned-claims is not a config key; did you mean orphaned-claim?",
        ),
        ("statefulsets: {rollback_window: 1h}", "did you mean rollbackWindow?"),
        ("checks: {ztp-lock: {keepFor: 1h}}", "checks.ztp-lock.keepFor is not a config key"),
        ("mode: reprot", 'mode cannot be "reprot"; did you mean report?'),
        ("mode: on", "the choices are off, report, fix"),
        ("statefulsets: {accept: [restart-pod]}", "did you mean restart-pods?"),
        ("statefulsets: {accept: restart-pods}", "must be a list"),
        ("budget: {per: 10}", "budget.per must be a duration"),
        ("budget: {per: -1h}", "budget.per must be a duration"),
        ("moves: {maxDown: 0s}", "moves.maxDown must be longer than 0s"),
        ("moves: {maxDown: 30}", "moves.maxDown must be a duration"),
        *(
            (f"mover: {{bandwidth: {value}}}", "mover.bandwidth must be the bytes a second, such as 50Mi")
            for value in ("50MB", "50Mi/s", "50m", "50", "-1Mi", "true", "[1Mi]")
        ),
        ("budget: {fixes: -1}", "budget.fixes is not valid"),
        (
            lock("kind: Secret, name: a, maxAge: 1h"),
            "locks.0.kind is not valid: input should be 'ConfigMap' or 'Lease'",
        ),
        (lock("kind: Lease, maxAge: 1h"), "checks.custom-lock.locks.0.name is missing"),
        (lock("kind: Lease, name: Deploy_Lock, maxAge: 1h"), "locks.0.name must be a name or a glob"),
        (lock("kind: Lease, name: 'a[', maxAge: 1h"), "locks.0.name must be a name or a glob"),
        (lock("kind: ConfigMap, name: '*', maxAge: 1h"), "would take nearly every object for a lock"),
        (lock("kind: Lease, name: a"), "checks.custom-lock.locks.0 needs a holder or a maxAge"),
        (lock("kind: Lease, name: a, maxAge: soon"), "locks.0.maxAge must be a duration"),
        (lock("kind: Lease, name: a, maxage: 1h"), "locks.0.maxage is not a config key; did you mean maxAge?"),
        (lock("kind: Lease, name: a, holder: {kind: Pod}"), "locks.0.holder.from is missing"),
        (lock("kind: Lease, name: a, holder: {kind: Pod, from: data.a, form: b}"), "did you mean from?"),
        (lock("kind: Lease, name: a, holder: {kind: Deployment, from: spec.holderIdentity}"), "locks.0.holder.kind"),
        (lock("kind: Lease, name: a, holder: {kind: Pod, from: owner}"), "locks.0.holder.from must be data.KEY"),
        (lock("kind: Lease, name: a, holder: {kind: Pod, from: data.a}"), "but a Lease has no such field"),
        (lock("kind: ConfigMap, name: a, holder: {kind: Job, from: spec.holderIdentity}"), "a ConfigMap has no such"),
        ("checks: {unused-claim: {keepLabels: ['a b']}}", "must be a label selector"),
        ("mode: report\nmode: fix", "line 2: the key mode is given twice"),
        ('{"mode": "report", "mode": "fix"}', "the key mode is given twice"),
        ("mode: report\n---\nmode: fix", "one document"),
        ("- mode", "must be a mapping"),
    ],
)
def test_a_mistake_is_named_with_the_nearest_spelling(load, text, says):
    with pytest.raises(UnstuckError) as error:
        load(text)
    assert says in str(error.value)


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("a=1", True),
        ("a==2", False),
        ("a!=1", False),
        ("c!=1", True),
        ("a in (1, 2),b", True),
        ("a notin (1)", False),
        ("!c", True),
        ("a,!b", False),
    ],
)
def test_label_selectors(selector, matches):
    assert selectors.matches(selectors.parse(selector), {"a": "1", "b": ""}) == matches


def kubeconfig(name="test", user=None):
    cluster = {"name": name, "cluster": {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}}
    context = {"name": name, "context": {"cluster": name, "user": name, "namespace": name}}
    return json.dumps(
        {
            "current-context": name,
            "clusters": [cluster],
            "contexts": [context],
            "users": [{"name": name, "user": user or {"token": "t"}}],
        }
    )


@pytest.mark.parametrize("command", [["audit"], ["status"], ["resume"], ["restore", "-n", "a", "b"]])
@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "does not exist"),
        ("", "shape of a kubeconfig"),
        ("users: [{token: hunter2\n", "is not valid YAML"),
        ("clusters: []", "no current context"),
        (kubeconfig(user={"exec": {"apiVersion": "v1", "command": "no-such-plugin"}}), "credential plugin failed"),
        (kubeconfig(), "cannot reach the cluster"),
    ],
    ids=["missing", "empty", "broken", "no-context", "plugin", "no-cluster"],
)
def test_a_bad_kubeconfig_is_one_clear_message(tmp_path, command, content, says):
    if content is not None:
        (tmp_path / "kubeconfig").write_text(content)
    done = unstuck(*command, "--kubeconfig", tmp_path / "kubeconfig")
    assert done.exit_code == 2 and says in done.stderr and done.stderr.count("\n") == 1 and "hunter2" not in done.stderr


def test_of_several_kubeconfigs_the_first_names_the_context(tmp_path, monkeypatch):
    for name in ("staging", "production"):
        (tmp_path / name).write_text(kubeconfig(name))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/staging:{tmp_path}/missing:{tmp_path}/production")
    assert asyncio.run(credentials.find(None, None)).namespace == "staging"
    assert asyncio.run(credentials.find(None, "production")).namespace == "production"


def test_in_a_pod_it_uses_the_service_account(tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_bytes(authorities.renewed([], 1e9, 1e9)[0].certificate)
    (tmp_path / "token").write_text("secret\n")
    (tmp_path / "namespace").write_text("ours")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    found = asyncio.run(credentials.find(None, None))
    assert (found.server, found.namespace, asyncio.run(found.authorization())) == (
        "https://127.0.0.1:1",
        "ours",
        "bearer secret",
    )
