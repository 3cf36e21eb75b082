"""The Debian packages that the node needs, from the mirrors that the machine's apt is set up with."""

import os
import shutil
from pathlib import Path

from tests.node.harness.commands import run
from tests.support import debian
from unstuck.demo.cluster import binaries
from unstuck.errors import UnstuckError

CNI_PLUGINS = Path("/usr/lib/cni")
CONTAINERD = binaries.cache_folder() / "node" / "containerd" / "usr" / "bin"
_PACKAGE_OF = {
    CNI_PLUGINS / "bridge": "containernetworking-plugins",
    "buildah": "buildah",
    "conntrack": "conntrack",
    "ip": "iproute2",
    "iptables": "iptables",
    "mkfs.ext4": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "mmdebstrap": "mmdebstrap",
    "runc": "runc",
}


def install():
    if not shutil.which("apt-get"):
        raise UnstuckError("a real node is made of Debian's packages, and this machine has no apt-get")
    missing = [package for program, package in _PACKAGE_OF.items() if not shutil.which(program)]
    if missing or not debian_sources():
        run("apt-get", "update")
    if not debian_sources():
        raise UnstuckError("the images are made of Debian's packages, and this machine's apt has no Debian source")
    if missing:
        print(f"Installing {', '.join(missing)} with apt")
        flags = ("--yes", "--no-install-recommends", "--no-remove", "--option=DPkg::Lock::Timeout=300")
        run("apt-get", "install", *flags, *missing, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    if not CONTAINERD.exists():
        # Installing the package would start a service on the machine, and conflicts with Docker's containerd.
        print(f"Unpacking Debian's containerd into {CONTAINERD.parents[1]}")
        debian.unpack(CONTAINERD.parents[1], "containerd")


def debian_sources():
    """The machine's sources for Debian itself, as lines of a sources.list."""
    fields = ("Origin: Debian", "Identifier: Packages", "Component: main")
    lines = run("apt-get", "indextargets", "--format=deb $(REPO_URI) $(RELEASE) main", *fields).splitlines()
    return list(dict.fromkeys(lines))


def download_settings():
    """How the machine's apt reaches its mirrors, such as through a proxy, as lines of an apt.conf."""
    wanted = ("acquire::http", "acquire::check-", "acquire::retries")
    return [line for line in run("apt-config", "dump", "--no-empty").splitlines() if line.lower().startswith(wanted)]
