"""Impersonation and --installed-config, where only a real API server can show that they work."""

import json
import shlex

import pytest

from tests.support import cli
from tests.support.objects import application, obj, ztp_lock
from tests.support.sets import sized
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.resources import CONFIG_MAP

FIX = ("--check=ztp-lock", "--after=0s", "--fix")


@pytest.fixture(autouse=True)
def _no_auditor(plant):
    plant.stop_auditor()


def unstuck(space, *arguments, **more):
    return cli.unstuck(*arguments, "-n", space.name, f"--kubeconfig={space.cluster.kubeconfig}", **more)


def test_a_fix_is_made_only_with_the_rights_of_the_impersonated_user(space):
    space.create(ztp_lock(), application(space.name, "Failed"))
    space.user("viewer", ("*", "*", "get list"), cluster_wide=True)
    viewer = f"system:serviceaccount:{space.name}:viewer"
    settings = json.loads(space.cluster.kubeconfig.read_text())
    settings["users"][0]["user"]["as"] = viewer
    (kubeconfig := space.folder / "viewer").write_text(json.dumps(settings))

    wait_for(lambda: space.audit(*FIX[:2], kubeconfig=kubeconfig)["findings"], "the role to apply")
    for report in (space.audit(*FIX, kubeconfig=kubeconfig), space.audit(*FIX, f"--as={viewer}")):
        assert viewer in report["findings"][0]["note"] and space.get(ztp_lock())
    (found,) = space.audit(*FIX[:2], f"--as={viewer}")["findings"]
    assert cli.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 1 and space.get(ztp_lock())

    (found,) = space.audit(*FIX[:2], f"--as={viewer}", "--as-group=system:masters")["findings"]
    assert cli.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0 and not space.get(ztp_lock())


def test_plan_and_audit_use_the_config_that_the_chart_has_installed(space, plant):
    space.start(sized("1Gi"))
    space.create(ztp_lock(), application(space.name, "Failed"))
    plant.run({"statefulsets": {"mode": "off"}, "checks": {"ztp-lock": {"after": "0s"}}}, auditor=False).pause()
    (old := space.folder / "old.json").write_text(json.dumps(sized("1Gi")))
    for source in ((), ("--from", old)):
        plan, grown = ("plan", "-f", "-", *source), json.dumps(sized("2Gi"))
        assert [unstuck(space, *plan, *flag, stdin=grown).exit_code for flag in ((), ["--installed-config"])] == [0, 1]

    audit = ("audit", "--check=ztp-lock", "-o", "json")
    assert json.loads(unstuck(space, *audit).stdout)["findings"] == []
    (found,) = json.loads(unstuck(space, *audit, "--installed-config").stdout)["findings"]
    assert "--installed-config" in found["remedy"]
    assert cli.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0 and not space.get(ztp_lock())


def test_an_installed_config_that_cannot_be_used_is_an_error_and_never_the_defaults(space):
    def refusal(*flags):
        done = unstuck(space, "audit", "--installed-config", f"--install-namespace={space.name}", "--name=ours", *flags)
        assert done.exit_code == 2 and not done.stdout
        return done.stderr

    assert f"there is no ConfigMap {space.name}/ours" in refusal()
    space.create(obj("v1", "ConfigMap", "ours"))
    assert "has no config.yaml" in refusal()
    space.api.patch(CONFIG_MAP, space.name, "ours", {"data": {"config.yaml": "mode: fix\nnovelty: 1\n"}})
    assert f"config.yaml in ConfigMap {space.name}/ours, line 2: novelty is not a config key" in refusal()
    assert "needs permission to get ConfigMap" in refusal("--as=nobody")
    assert "not both" in refusal("--config=any.yaml")
