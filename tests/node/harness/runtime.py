"""containerd, and the images in it. They are imported once, and each node gets hard links to the result."""

import os
import shutil
import subprocess

from tests.node.harness import images, isolation, network, packages
from tests.node.harness.commands import run
from unstuck.demo.cluster.processes import wait_for

SOCKET = "/run/containerd/containerd.sock"
_PROGRAM = packages.CONTAINERD / "containerd"
_IMPORTED = isolation.SCRATCH / "imported"
_FOR_IMPORTING = f"""
version = 2
root = "{_IMPORTED}"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
"""
_ON_A_NODE = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox}"
restrict_oom_score_adj = true  # lowering a score takes a capability that root may lack
disable_apparmor = true  # it would load a profile into the machine's kernel
stats_collect_period = 3600  # it walks the files of every container
cni = {{bin_dir = "{plugins}", conf_dir = "{networks}"}}
"""


def import_images():
    (config := isolation.SCRATCH / "importing.toml").write_text(_FOR_IMPORTING)
    with subprocess.Popen([_PROGRAM, f"--config={config}"], stderr=subprocess.DEVNULL) as containerd:
        try:
            wait_for(lambda: os.path.exists(SOCKET), "containerd")
            for archive in list(images.ARCHIVES.iterdir()):
                run(packages.CONTAINERD / "ctr", "--namespace=k8s.io", "images", "import", archive)
                archive.unlink()
        finally:
            containerd.terminate()


def start(cluster, node):
    root = node.folder / "lib" / "containerd"
    run("cp", "--archive", "--link", _IMPORTED, root)
    for database in _IMPORTED.glob("*/*.db"):  # the only files that containerd changes in place
        (own := root / database.relative_to(_IMPORTED)).unlink()
        shutil.copy(database, own)
    (networks := node.folder / "cni").mkdir()
    (networks / "pods.conf").write_text(network.cni_config(node))
    config = node.folder / "containerd.toml"
    config.write_text(_ON_A_NODE.format(sandbox=images.SANDBOX, plugins=packages.CNI_PLUGINS, networks=networks))
    path = f"{packages.CONTAINERD}{os.pathsep}{os.environ['PATH']}"
    process = cluster.spawn(f"{node.name}-containerd", node.command(_PROGRAM, f"--config={config}"), PATH=path)
    socket = f"/proc/{node.pid_of('namespaces')}/root{SOCKET}"
    cluster.wait_while_running(process, lambda: os.path.exists(socket), f"containerd on {node.name}")
    return process
