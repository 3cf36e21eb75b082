"""`unstuck audit` as a tool on its own."""

import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress

import pytest

from tests.support.objects import (
    LONG_AGO,
    application,
    helm_record,
    kured,
    kured_holder,
    machine,
    pod,
    pvc,
    soon,
    state_lock,
    ztp_lock,
)
from unstuck.audit.checks import CHECKS
from unstuck.demo.cluster import binaries
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.incidents import FILES
from unstuck.formats import annotations
from unstuck.kube.objects import dig
from unstuck.kube.resources import CONFIG_MAP, LEASE, SECRET


@pytest.fixture(autouse=True)
def _no_auditor(plant):
    plant.stop_auditor()


def outcomes(report):
    return {one["name"]: one["outcome"] for one in report["findings"]}


def test_all_is_well(space):
    done = space.unstuck("audit", "-n", space.name)
    assert (done.exit_code, done.stdout, done.stderr) == (
        0,
        f"All is well: {len(CHECKS)} checks found nothing stuck in namespace {space.name}.\n",
        "",
    )


def test_a_terminal_gets_a_progress_display(space):
    ours, theirs = pty.openpty()
    command, shown = [*space.cluster.command("unstuck"), "audit", "-n", space.name], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=space.cluster.env | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError):  # which is how a closed terminal ends
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"Reading the cluster" in shown and b"\x1b[32mAll is well" in shown


def test_without_fix_it_only_reads_and_prints_commands_that_work(space, plant):
    space.create(
        ztp_lock(), application(space.name, "Failed"), machine(status={"errorMessage": "\x1b[2J[red]boom\nforged"})
    )
    space.bound(pvc())
    space.bound(pvc("data-db-4"))
    calls = []
    plant.relay.before = calls.append
    done = space.unstuck(
        "audit",
        "-n",
        space.name,
        "--after=0s",
        kubeconfig=space.cluster.kubeconfig_for("relayed", server=plant.relay.url),
    )

    assert done.exit_code == 1 and {call.method for call in calls} == {"GET"}
    assert "orphaned-claim: 2 findings, 2Gi of storage" in done.stdout
    assert f"4 findings from {len(CHECKS)} checks" in done.stdout
    assert r"\x1b[2J[red]boom\nforged" in done.stdout and "\x1b" not in done.stdout
    fixes = set(re.findall(r"^    fix: unstuck (.*)", done.stdout, re.MULTILINE))
    assert fixes
    for line in fixes:
        assert space.unstuck(*shlex.split(line)).exit_code == 0
    assert outcomes(space.audit("--after=0s")) == {"worker-a": "reported"}


def test_one_look_fixes_only_what_a_clock_proves(space):
    space.create(ztp_lock(), application(space.name, "Failed"), kured(kured_holder()))
    space.bound(pvc("unclocked-db-0"))
    space.bound(pvc("copied-db-0", annotations={annotations.UNUSED_SINCE: LONG_AGO}))
    named = ("--check=ztp-lock", "--check=kured-lock", "--check=orphaned-claim", "--fix")
    assert outcomes(space.audit(*named)) == dict.fromkeys(["kured", "unclocked-db-0", "copied-db-0"], "reported")
    wait_for(
        lambda: outcomes(space.audit("--check=orphaned-claim", "--fix", "--after=1s")).get("copied-db-0") == "fixed",
        "the recorded clock to run out",
    )
    assert list(space.claims()) == ["unclocked-db-0"]


def test_the_budget_postpones_the_rest(space):
    space.create(*(machine(f"worker-{index}") for index in range(3)))
    assert list(outcomes(space.audit("--fix", "--after=0s", config={"budget": {"fixes": 2}})).values()) == [
        "fixed",
        "fixed",
        "postponed",
    ]


@pytest.mark.parametrize("forbidden", ["pods", "statefulsets"])
def test_a_forbidden_input_skips_its_checks_and_names_the_permission(space, forbidden):
    resources = "namespaces nodes pods persistentvolumeclaims persistentvolumes secrets configmaps leases jobs cronjobs"
    resources += " statefulsets deployments replicasets daemonsets applications machines"
    kubeconfig = space.user("reader", ("*", resources.replace(f" {forbidden}", ""), "get list"), cluster_wide=True)
    space.bound(pvc())
    space.create(machine())
    done = space.unstuck("audit", "-n", space.name, "--after=0s", kubeconfig=kubeconfig)
    assert (
        done.exit_code == 1
        and "data-db-3" not in done.stdout
        and "worker-a" in done.stdout
        and "All is well" not in done.stdout
    )
    assert "orphaned-claim, " in done.stderr and forbidden in done.stderr.partition("permission to list")[2]


@pytest.mark.parametrize("program", ["helm3", "helm"])
@pytest.mark.parametrize("driver", ["secret", "configmap"])
def test_real_helm_killed_mid_upgrade_is_blocked_until_the_fix(space, program, driver):
    upgrade = ("-n", space.name, "upgrade", "--install", "db", FILES / "db")
    space.cluster.run(program, *upgrade, HELM_DRIVER=driver)
    killed = space.cluster.spawn(
        "killed-helm", [binaries.find(program), *upgrade, "--set=image=broken", "--wait"], HELM_DRIVER=driver
    )
    wait_for(
        lambda: space.api.get(SECRET if driver == "secret" else CONFIG_MAP, space.name, "sh.helm.release.v1.db.v2"),
        "the upgrade to begin",
    )
    killed.kill()
    assert "another operation" in space.cluster.run(program, *upgrade, check=False, HELM_DRIVER=driver).stderr
    assert space.audit("--check=helm-pending", "--fix")["findings"] == []  # too young to be stale
    assert outcomes(space.audit("--check=helm-pending", "--fix", "--after=0s")) == {"sh.helm.release.v1.db.v2": "fixed"}
    assert "REVISION: 3" in space.cluster.run(program, *upgrade, HELM_DRIVER=driver).stdout


def test_real_opentofu_killed_with_its_lock_is_reported_with_a_command_that_works(space):
    backend = f'secret_suffix = "app"\nnamespace = "{space.name}"\nconfig_path = "{space.cluster.kubeconfig}"'
    # The provisioner ends with its parent, so that nothing is left behind.
    waiting = 'provisioner "local-exec" {\ncommand = "while kill -0 $PPID; do sleep 0.2; done"\n}'
    (space.folder / "main.tf").write_text(
        f'terraform {{\nbackend "kubernetes" {{\n{backend}\n}}\n}}\n'
        f'resource "terraform_data" "slow" {{\n{waiting}\n}}\n'
    )

    def tofu(*arguments, **more):
        return space.cluster.run("tofu", *arguments, cwd=space.folder, **more)

    tofu("init")
    killed = space.cluster.spawn("killed-tofu", [binaries.find("tofu"), "apply", "-auto-approve"], cwd=space.folder)
    wait_for(lambda: "Executing" in killed.log.read_text(), "the apply to hold the lock")
    killed.kill()
    assert "Error acquiring the state lock" in tofu("plan", check=False).stderr
    (finding,) = space.audit("--check=terraform-lock", "--fix", "--after=0s")["findings"]
    assert finding["outcome"] == "reported"
    tofu(*shlex.split(finding["remedy"].partition(": tofu ")[2]))
    assert tofu("plan").returncode == 0


class TestRaces:
    """Something happens to the first target at a chosen moment. The second must still be fixed."""

    @pytest.fixture
    def race(self, space, plant):
        space.create(application(space.name, "Failed"), ztp_lock(), helm_record(1, "pending-install"))

        def run(moment, action):
            reads = []

            def hook(call):
                reads.extend([call] * (call.query.get("fieldSelector") == "metadata.name=openshift-ztp-lock"))
                if not hook.done and (len(reads) == 2 if moment == "proof" else call.method == "DELETE"):
                    hook.done = True
                    return action()
                return None

            hook.done, plant.relay.before = False, hook
            kubeconfig = space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
            found = outcomes(
                space.audit("--fix", "--after=0s", "--check=ztp-lock", "--check=helm-pending", kubeconfig=kubeconfig)
            )
            assert hook.done and found["sh.helm.release.v1.shop.v1"] == "fixed"
            return found["openshift-ztp-lock"]

        return run

    @pytest.mark.parametrize("moment", ["proof", "write"])
    def test_it_vanishes(self, space, race, moment):
        assert race(moment, lambda: space.api.delete(CONFIG_MAP, space.name, "openshift-ztp-lock")) == "gone"

    @pytest.mark.parametrize("moment", ["proof", "write"])
    def test_it_is_replaced_under_the_same_name(self, space, race, moment):
        def replace():
            space.api.delete(CONFIG_MAP, space.name, "openshift-ztp-lock")
            space.create(ztp_lock())

        assert race(moment, replace) == "changed" and space.get(ztp_lock())

    @pytest.mark.parametrize(("status", "outcome"), [(429, "fixed"), (503, "fixed"), (403, "failed")])
    def test_the_write_is_refused(self, race, status, outcome):
        assert race("write", lambda: status) == outcome

    def test_a_write_that_does_not_show_is_a_failure(self, race):
        assert race("write", lambda: 200) == "failed"


def test_a_state_lock_that_is_taken_again_is_left(space, plant):
    lock = space.create(pod("runner", phase="Failed"), state_lock("me@runner", created=soon(3600)))

    def retake(call):
        if call.method == "PATCH":
            space.api.patch(LEASE, space.name, lock["metadata"]["name"], {"spec": {"holderIdentity": "5678"}})

    plant.relay.before = retake
    kubeconfig = space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
    assert list(
        outcomes(space.audit("--fix", "--check=terraform-lock", "--after=0s", kubeconfig=kubeconfig)).values()
    ) == ["changed"]
    assert dig(space.get(lock), "spec", "holderIdentity") == "5678"
