"""A promtool unit test for each alert: when it fires, and when it must stay quiet."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import debian
from tests.support.chart import MONITORING, rendered
from unstuck.audit.checks import CHECKS
from unstuck.demo.cluster import binaries

FINDING = 'unstuck_findings{{check="{}", namespace="shop", reason="{}"}}'.format
FIXES = 'unstuck_fixes_total{{check="{}", outcome="{}"}}'.format
HELD = 'unstuck_replica_held{{namespace="shop", replica="{}"}}'.format
LEADER = 'unstuck_leader{pod="a"}'
EXPIRY = "unstuck_certificate_expiry_timestamp_seconds"
CASES = {
    # the series, a value a minute; a minute at which it is quiet, and one at which it fires; the alert's labels
    "UnstuckStaleLock": (
        {FINDING("helm-pending", "pending-upgrade"): "1x20", FINDING("unused-claim", "x"): "1x20"},
        4,
        6,
        {"check": "helm-pending", "namespace": "shop"},
    ),
    "UnstuckOrphanedClaims": (
        {FINDING("orphaned-claim", "creator-gone"): "_x30 2x90", FINDING("orphaned-claim", "expired"): "1x120"},
        80,
        95,
        {"namespace": "shop"},
    ),
    "UnstuckClaimNameReused": ({FINDING("orphaned-claim", "name-reused"): "1 1 stale"}, 3, 1, {"namespace": "shop"}),
    "UnstuckMachineStuck": (
        {FINDING("openshift-machine", "no-node"): "1x20"},
        4,
        6,
        {"check": "openshift-machine", "namespace": "shop"},
    ),
    "UnstuckRolloutWedged": ({FINDING("wedged-rollout", "image"): "1x20"}, 4, 6, {"namespace": "shop"}),
    "UnstuckStorageStuck": (
        {FINDING("pending-claim", "class-missing"): "1x20", FINDING("claim-drift", "size"): "1x20"},
        4,
        6,
        {"check": "pending-claim", "namespace": "shop"},
    ),
    "UnstuckClaimDrift": ({FINDING("claim-drift", "size"): "1x90"}, 55, 65, {"namespace": "shop"}),
    "UnstuckDeletionStuck": (
        {FINDING("terminating-pod", "node-silent"): "1x20", FINDING("terminating-claim", "x"): "1 1 stale"},
        4,
        6,
        {"check": "terminating-pod", "namespace": "shop"},
    ),
    "UnstuckRequestsBlocked": (
        {FINDING("dead-webhook", "no-endpoints"): "1x20"},
        4,
        6,
        {"check": "dead-webhook", "namespace": "shop"},
    ),
    "UnstuckDrainBlocked": (
        {FINDING("blocked-drain", "never-allows"): "1x20", FINDING("blocked-drain", "left-cordoned"): "1x20"},
        4,
        6,
        {"reason": "never-allows"},
    ),
    "UnstuckNodeLeftCordoned": (
        {FINDING("blocked-drain", "never-allows"): "1x120", FINDING("blocked-drain", "left-cordoned"): "_x30 1x90"},
        80,
        95,
        {},
    ),
    "UnstuckResizeStuck": ({FINDING("stuck-resize", "refused"): "1x20"}, 4, 6, {"namespace": "shop"}),
    "UnstuckVolumeTerminating": (
        {FINDING("terminating-volume", "still-bound"): "1x20"},
        4,
        6,
        {"reason": "still-bound"},
    ),
    "UnstuckSyncStuck": ({FINDING("argocd-sync", "cannot-start"): "1x20"}, 4, 6, {"namespace": "shop"}),
    "UnstuckBackupStuck": ({FINDING("velero-backup", "in-progress"): "1x20"}, 4, 6, {"namespace": "shop"}),
    "UnstuckOperatorStuck": ({FINDING("olm-subscription", "unpack-failed"): "1x20"}, 4, 6, {"namespace": "shop"}),
    "UnstuckChangeNotApplied": ({"unstuck_oldest_pending_change_age_seconds": "0+60x40"}, 29, 33, {}),
    "UnstuckReplicaHeld": (
        {HELD("db-0"): "1x8 stale", HELD("db-1"): "_x8 1x30", LEADER: "1x40"},
        16,
        20,
        {"namespace": "shop", "replica": "db-1"},
    ),
    "UnstuckReplicaHeld, with a dead auditor": (
        {HELD("db-0"): "1 1 stale", HELD("db-1"): "_x3 1 1 stale", LEADER: "1x4 stale"},
        9,
        60,
        {"namespace": "shop", "replica": "db-1"},
    ),
    "UnstuckFixesFailing": (
        {FIXES("ztp-lock", "failed"): "0x30 1x10 2+1x10", FIXES("ztp-lock", "gone"): "0+1x60"},
        38,
        46,
        {"check": "ztp-lock"},
    ),
    "UnstuckChangeRefused": (
        {FIXES("statefulset-change", "failed"): "0 0 1x60", FIXES("daemonset-change", "failed"): "0x60 1x30"},
        40,
        62,
        {},
    ),
    "UnstuckBudgetUsedUp": ({FIXES("orphaned-claim", "postponed"): "0 0 4x40"}, 25, 3, {"check": "orphaned-claim"}),
    "UnstuckWatchDown": (
        {'unstuck_watch_up{resource="pods"}': "1 0x20", 'unstuck_watch_up{resource="nodes"}': "1x20"},
        9,
        12,
        {"resource": "pods"},
    ),
    "UnstuckNoLeader": ({'unstuck_leader{pod="a"}': "1x10 stale", 'unstuck_leader{pod="b"}': "0x30"}, 14, 18, {}),
    "UnstuckWebhookDown": ({EXPIRY + '{pod="a"}': "9e9x10 stale", EXPIRY + '{pod="b"}': "0x30"}, 14, 18, {}),
    "UnstuckCertificateExpiring": (
        {EXPIRY + '{pod="a"}': f"{7 * 86400 + 600}x40", EXPIRY + '{pod="b"}': "0x40"},
        20,
        30,
        {},
    ),
}


@pytest.fixture(scope="module")
def rules():
    return rendered("PrometheusRule", MONITORING)["spec"]


def alerts_of(rules):
    return {rule["alert"]: rule for group in rules["groups"] for rule in group["rules"]}


def test_every_alert_has_a_test_a_severity_and_a_runbook(rules):
    assert alerts_of(rules).keys() == {case.partition(",")[0] for case in CASES}
    for name, rule in alerts_of(rules).items():
        page, _, anchor = rule["annotations"]["runbook_url"].partition("#")
        assert anchor == name.lower() and f"\n### {name}\n" in (Path(__file__).parents[2] / page).read_text()
        assert rule["labels"]["severity"] in ("info", "warning", "critical")


def test_every_check_has_an_alert_but_those_of_idle_storage(rules):
    selected = (re.findall(r'unstuck_findings\{check=~?"([^"]+)"', rule["expr"]) for rule in alerts_of(rules).values())
    alerted = {check for found in selected for checks in found for check in checks.split("|")}
    assert alerted == {check.id for check in CHECKS} - {"unused-claim", "released-volume"}


@pytest.fixture(scope="module")
def promtool():
    """conda-forge's Prometheus comes without it."""
    if not shutil.which("apt-get"):
        return shutil.which("promtool") or pytest.fail("there is no apt to fetch promtool with: put it on the PATH")
    folder = binaries.cache_folder() / "promtool"
    if not folder.exists():
        debian.unpack(folder, "promtool", "prometheus")
    return folder / "usr" / "bin" / "promtool"


@pytest.mark.parametrize("case", CASES)
def test_it_fires_and_stays_quiet(promtool, rules, tmp_path, case):
    alert, (series, quiet, firing, labels) = case.partition(",")[0], CASES[case]
    rule = alerts_of(rules)[alert]
    summary = rule["annotations"]["summary"]
    for key, value in labels.items():
        summary = summary.replace("{{ $labels." + key + " }}", value)
    expected = {"exp_labels": rule["labels"] | labels, "exp_annotations": rule["annotations"] | {"summary": summary}}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [
            {"eval_time": f"{quiet}m", "alertname": alert, "exp_alerts": []},
            {"eval_time": f"{firing}m", "alertname": alert, "exp_alerts": [expected]},
        ],
    }
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [test]}))
    done = subprocess.run([promtool, "test", "rules", "test.json"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
