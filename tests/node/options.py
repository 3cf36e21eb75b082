"""A pytest plugin with the options that name a cluster. KUBECONFIG and ~/.kube/config are never used."""

import sys
from pathlib import Path

import pytest

_NEEDED = {
    "--image": "kube-unstuck's image, as REPOSITORY:TAG, built from this checkout",
    "--postgres-image": "an image like the official one: PostgreSQL on its PATH, a user 999, and SIGINT to stop it",
    "--storage-class": "a StorageClass that can grow a volume while it is mounted",
}


def command_line(arguments):
    settings = (
        "--config-file=pyproject.toml",  # or pytest looks for it beside the kubeconfig, and then runs every test
        "--override-ini=testpaths=tests/node",
        "--timeout=900",  # real storage can be slow
    )
    return [sys.executable, "-m", "pytest", "-p", __name__, *settings, *arguments]


def names_a_cluster(arguments):
    return any(argument.partition("=")[0] in ("--kubeconfig", "--context", *_NEEDED) for argument in arguments)


def pytest_addoption(parser):
    group = parser.getgroup("node", "running the node tests on an existing cluster")
    group.addoption("--kubeconfig", type=Path, help="the kubeconfig of the cluster to test on")
    group.addoption("--context", default="", help="a context in that file, in place of its current one")
    group.addoption("--other-storage-class", help="a StorageClass to move data to. Without one, claims only shrink")
    for name, meaning in _NEEDED.items():
        group.addoption(name, help=meaning)


def pytest_sessionstart(session):
    option = session.config.getoption
    if missing := [name for name in ("--kubeconfig", *_NEEDED) if not option(name)]:
        raise pytest.UsageError(f"to test on an existing cluster, also give {', '.join(missing)}")
    if not option("--kubeconfig").is_file():
        raise pytest.UsageError(f"the kubeconfig {option('--kubeconfig')} does not exist")
    repository, _, tag = option("--image").rpartition(":")
    if not repository or "/" in tag:
        raise pytest.UsageError(f"--image must be REPOSITORY:TAG, not {option('--image')}")
