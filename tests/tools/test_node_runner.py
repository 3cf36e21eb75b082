"""What `make test-node` refuses to do. The tests that it runs are in tests/node, which this suite leaves out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.release import CHART

ROOT = Path(__file__).parents[2]
IMAGES_AND_CLASS = ("--image=kube-unstuck:test", "--postgres-image=postgres:test", "--storage-class=standard")
# In a user namespace of its own, root becomes nobody, and can still read the checkout.
WITHOUT_ROOT = ("unshare", "--user") if os.geteuid() == 0 else ()


def python(*arguments, **env):
    done = subprocess.run(
        [*WITHOUT_ROOT, sys.executable, *arguments], cwd=ROOT, env=os.environ | env, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.fixture(scope="module")
def cluster(sharing_the_cores):
    with control_plane.running(stand_in=False) as running:
        yield running


def everything_in(cluster):
    kinds = "namespaces,clusterroles,mutatingwebhookconfigurations,secrets"
    versions = "-o=custom-columns=NAME:.metadata.name,UID:.metadata.uid,GENERATION:.metadata.generation"
    return cluster.run("kubectl", "get", kinds, "--all-namespaces", versions).stdout


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["-m", "tests.node"], 2, "a real node needs root, so no test was run"),
        (["-m", "tests.node", *IMAGES_AND_CLASS], 4, "also give --kubeconfig"),
        (["-m", "pytest", "tests/node"], 4, "run them with make test-node"),
    ],
)
def test_without_root_it_fails_and_does_not_fall_back_on_the_users_cluster(cluster, tmp_path, command, status, message):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_text(cluster.kubeconfig.read_text())
    before = everything_in(cluster)

    exited_with, output = python(*command, KUBECONFIG=str(cluster.kubeconfig), HOME=str(tmp_path))

    assert exited_with == status and message in output, output
    assert everything_in(cluster) == before


@pytest.mark.parametrize(
    ("namespace", "named"),
    [("elsewhere", "mutatingwebhookconfiguration"), ("kube-unstuck", "namespace/kube-unstuck")],
)
def test_it_leaves_an_installation_that_it_did_not_make_alone(cluster, namespace, named):
    cluster.run("helm", "install", "kube-unstuck", CHART, "-n", namespace, "--create-namespace")
    try:
        before = everything_in(cluster)
        status, output = python("-m", "tests.node", "--kubeconfig", cluster.kubeconfig, *IMAGES_AND_CLASS)
        assert status == 4 and "already has kube-unstuck" in output and named in output, output
        assert everything_in(cluster) == before
    finally:
        cluster.run("helm", "uninstall", "kube-unstuck", "-n", namespace)


def test_each_suite_collects_only_its_own_tests(tmp_path):
    (kubeconfig := tmp_path / "kubeconfig").touch()
    _, ordinary = python("-m", "pytest", "--collect-only", "-q")
    _, node = python("-m", "tests.node", "--kubeconfig", kubeconfig, *IMAGES_AND_CLASS, "--collect-only", "-q")
    assert "tests/tools/" in ordinary and "tests/node/" not in ordinary
    assert "tests/node/" in node and "tests/tools/" not in node
