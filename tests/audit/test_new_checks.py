"""Adding a check's file is all that it takes. These tests add two to a copy of the source, and run that copy."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.objects import obj, pod, pvc
from tools.generate.files import ROOT
from unstuck.audit.checks import CHECKS
from unstuck.demo.cluster import binaries
from unstuck.demo.cluster.processes import free_ports, wait_for
from unstuck.demo.cluster.release import Container
from unstuck.formats import annotations
from unstuck.kube.client import unless
from unstuck.kube.objects import is_deleting, name_of
from unstuck.kube.resources import NODE, POD, STORAGE_CLASS

CONFIG = {
    "statefulsets": {"mode": "off"},
    "checks": {
        **{check.id: {"mode": "off"} for check in CHECKS},
        "doomed-pod": {"mode": "fix", "after": "0s"},
        "spare-class": {"mode": "fix", "after": "0s", "spareClasses": [{"namePrefix": "spare-"}]},
    },
}
REPORT = {annotations.MODE: "report"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Python finds the packages of its working directory first, so a command that is run there runs the copy."""
    copy = tmp_path_factory.mktemp("source")
    for folder in ("auditor", "charts", "docs", "unstuck", "tools", "webhook"):
        shutil.copytree(ROOT / folder, copy / folder)
    for check in ("doomed_pod.py", "spare_class.py"):
        shutil.copy(ROOT / "tests" / "support" / "extra_checks" / check, copy / "unstuck" / "audit" / "checks")
    subprocess.run([sys.executable, "-m", "tools.generate"], cwd=copy, check=True)
    (copy / "config.json").write_text(json.dumps(CONFIG))
    return copy


def cluster_role_rules(source, config):
    command = [binaries.find("helm"), "template", "kube-unstuck", source / "charts" / "kube-unstuck", "-f", "-"]
    values, env = json.dumps({"config": config}), {"KUBECONFIG": "/nonexistent"}
    rendered = subprocess.run(command, input=values, stdout=subprocess.PIPE, text=True, env=env, check=True).stdout
    roles = {
        one["metadata"]["name"]: one for one in yaml.safe_load_all(rendered) if one and one["kind"] == "ClusterRole"
    }
    return roles["kube-unstuck"]["rules"]


@pytest.fixture
def staged(space, plant):
    """For each check, one object to fix, one that an annotation holds to mode report, and one that is not stuck."""
    plant.stop_auditor()
    cluster_scoped = [
        obj("v1", "Node", "cordoned", spec={"unschedulable": True}),
        obj("v1", "Node", "annotated", annotations=REPORT, spec={"unschedulable": True}),
        obj("v1", "Node", "open"),
        obj("storage.k8s.io/v1", "StorageClass", "spare-plain", provisioner="example.com/none"),
        obj("storage.k8s.io/v1", "StorageClass", "spare-annotated", annotations=REPORT, provisioner="example.com/none"),
        obj("storage.k8s.io/v1", "StorageClass", "spare-in-use", provisioner="example.com/none"),
    ]
    for one in cluster_scoped:
        space.api.create(one)
    for node in ("cordoned", "annotated", "open"):
        doomed = pod(f"on-{node}", labels={"doomed": ""})
        doomed["spec"]["nodeName"] = node
        space.create(doomed)
    space.create(pvc(spec={"storageClassName": "spare-in-use"}))
    yield
    for one in cluster_scoped:
        with unless(404):
            space.api.delete(NODE if one["kind"] == "Node" else STORAGE_CLASS, "", name_of(one))


def left(space):
    objects = (*space.api.select(POD, space.name), *space.api.select(STORAGE_CLASS))
    return {name_of(one) for one in objects if name_of(one).startswith(("on-", "spare-")) and not is_deleting(one)}


NOT_TO_FIX = {"on-annotated", "on-open", "spare-annotated", "spare-in-use"}


def test_their_settings_rights_and_docs_follow_from_their_files(source, cluster):
    def resources(config):
        return {resource for rule in cluster_role_rules(source, config) for resource in rule["resources"]}

    no_entries = CONFIG | {"checks": CONFIG["checks"] | {"spare-class": {"mode": "fix"}}}
    assert resources(CONFIG) - resources(no_entries) == {"storageclasses"}
    docs = "".join(page.read_text() for page in (source / "docs").glob("*.md"))
    assert "| a doomed pod on a cordoned Node | report | 1d |" in docs and "| `spareClasses` | `[]` |" in docs
    (source / "typo.yaml").write_text("checks: {spare-class: {spareClasses: [{namePrefix: a, namePrefx: b}]}}")
    assert (
        "did you mean namePrefix?"
        in cluster.run("unstuck", "audit", "--config=typo.yaml", cwd=source, check=False).stderr
    )


@pytest.mark.usefixtures("staged")
def test_the_audit_command_runs_them_and_prints_commands_that_fix_them(source, space):
    def unstuck(*arguments):
        return space.cluster.run("unstuck", *arguments, cwd=source, check=False).stdout

    assert unstuck("audit", "-n", space.name, "--config=config.json") == "0 checks ran, and found nothing.\n"
    assert "All is well" in unstuck("audit", "-n", "default", "--check=doomed-pod", "--config=config.json")
    shown = unstuck("audit", "--config=config.json")
    assert "4 findings from 2 checks: 4 reported." in shown
    fixes = list(dict.fromkeys(re.findall(r"^    fix: .*?\bunstuck (audit .*)", shown, re.MULTILINE)))
    assert shown.count("fix: remove the annotation") == 2
    doomed, spare = f"audit -n {space.name} --check doomed-pod --object Pod/on-", "audit --check spare-class --object"
    assert fixes == [
        f"{start}{name} --fix --config=config.json"
        for start, names in (
            (doomed, ("annotated", "cordoned")),
            (f"{spare} StorageClass/spare-", ("annotated", "plain")),
        )
        for name in names
    ]
    for line in fixes:
        assert f"1 finding from 1 check: 1 {'reported' if 'annotated' in line else 'fixed'}." in unstuck(
            *shlex.split(line)
        )
    assert left(space) == NOT_TO_FIX


@pytest.mark.usefixtures("staged")
def test_the_auditor_runs_them_with_the_rights_that_the_chart_grants(source, space):
    rules = [
        (" ".join(rule["apiGroups"]), " ".join(rule["resources"]), " ".join(rule["verbs"]))
        for rule in cluster_role_rules(source, CONFIG)
        if "resourceNames" not in rule
    ]
    of_its_role = [("", "secrets", "list watch"), ("coordination.k8s.io", "leases", "get create patch")]
    kubeconfig, port = space.user("auditor", *rules, *of_its_role, cluster_wide=True), free_ports(1)[0]
    flags = [f"--namespace={space.name}", f"--metrics-listen=127.0.0.1:{port}", "--config=config.json"]
    command = [*space.cluster.command("unstuck"), "auditor", *flags]
    process = space.cluster.spawn("auditor-with-new-checks", command, cwd=source, KUBECONFIG=str(kubeconfig))
    auditor = Container(process, "127.0.0.1", port)

    def reported():
        found = (sample for sample in auditor.samples() if sample[0] == "unstuck_findings")
        return {(labels["check"], labels["namespace"]): count for _, labels, count in found}

    try:
        wait_for(lambda: left(space) == NOT_TO_FIX, "both checks to fix")
        expected = {("doomed-pod", space.name): 1, ("spare-class", ""): 1}
        wait_for(lambda: reported() == expected, "the annotated objects to be all that is reported")
        space.api.patch(NODE, "", "open", {"spec": {"unschedulable": True}})
        space.kubectl("delete", "pvc", "--all")
        wait_for(lambda: left(space) == {"on-annotated", "spare-annotated"}, "both checks to see the changes")
    finally:
        process.stop()
