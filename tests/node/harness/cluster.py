"""The test cluster's control plane, with a real scheduler, and three nodes with containerd, a kubelet and kube-proxy.

All of this runs inside the namespaces of `isolation.run`. The tests get the cluster through the options that point them
at any other, so only those that break a node know how it was made.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.node.harness import cgroups, images, isolation, network, packages, runtime, storage
from tests.node.harness.node import NAMESPACES, NODES
from tests.node.installation import CLUSTER_WIDE
from tests.support import sharing
from unstuck.demo.cluster import binaries, control_plane
from unstuck.demo.cluster.processes import wait_for
from unstuck.errors import UnstuckError
from unstuck.kube.objects import condition_of, dig
from unstuck.kube.resources import NODE, STORAGE_CLASS

PROGRAMS = ("kube-scheduler", "kubelet", "kube-proxy")
_CONTROL_PLANE = {
    "stand_in": False,
    "address": network.CONTROL_PLANE,
    "api_server_flags": (
        f"--service-cluster-ip-range={network.SERVICES}",
        "--endpoint-reconciler-type=lease",  # pods reach the API server through the Service `kubernetes`
        "--kubelet-preferred-address-types=InternalIP",  # there is no DNS
        "--enable-aggregator-routing",  # it calls a webhook's pods, since no kube-proxy runs beside it
        *sharing.API_SERVER_FLAGS,
    ),
    "controller_flags": (
        "--controllers=node-lifecycle-controller",
        "--node-monitor-grace-period=20s",  # five heartbeats, as by default, but they come more often
        "--node-monitor-period=2s",
    ),
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{runtime.SOCKET}",
    # Nothing but the cluster itself can reach its network.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "oomScoreAdj": 0,
    "failSwapOn": False,
    "resolvConf": "",
    "clusterDNS": ["10.96.0.10"],  # nothing answers there, but with no address every pod gets a warning
    "evictionHard": {"memory.available": "0%"},
    "imageGCHighThresholdPercent": 100,  # an image that was collected could not be pulled again
    "volumePluginDir": "/var/lib/kubelet/flex",
    "syncFrequency": "5s",  # a file system grows at its pod's next sync, by default up to a minute later
    "nodeLeaseDurationSeconds": 16,  # four times the interval of its heartbeats
}
_KUBE_PROXY = (
    f"--cluster-cidr={network.PODS}",
    "--oom-score-adj=0",
    # At 0, it leaves the kernel's settings alone.
    "--conntrack-max-per-core=0",
    "--conntrack-tcp-timeout-established=0",
    "--conntrack-tcp-timeout-close-wait=0",
)
_LOG_LINES = 3


def build_images(command):
    """The first half, which still has the machine's network."""
    sources = packages.debian_sources()
    isolation.hide_the_machine()
    images.build(sources)
    isolation.continue_offline(run_command, command)


def run_command(command):
    isolation.guard_kernel_settings()
    network.make_bridge()
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            imported = pool.submit(runtime.import_images)
            cluster = stack.enter_context(control_plane.running(print, **_CONTROL_PLANE))
            imported.result()
        print(f"Starting kube-scheduler and {', '.join(node.name for node in NODES)}")
        processes = [_start(cluster, "kube-scheduler", "--leader-elect=false", "--secure-port=0")]
        for node in NODES:
            stack.enter_context(cgroups.new_groups(node.name))
            processes += _start_node(cluster, node)
        processes.append(_start_storage(cluster))
        wait_for(lambda: all(_takes_pods(cluster, node) for node in NODES), "the nodes to be ready", 120)
        return _call(command, cluster, processes)


def _call(command, cluster, processes):
    target = {
        "kubeconfig": cluster.kubeconfig,
        "image": images.PRODUCT,
        "postgres-image": images.POSTGRES,
        "storage-class": storage.CLASS,
        "other-storage-class": storage.OTHER_CLASS,
    }
    before = _cluster_wide_objects(cluster)
    status = subprocess.call([*command, *(f"--{name}={value}" for name, value in target.items())])
    logs = {one.name: one.log for one in processes} | {f"{node.name}-kubelet": node.kubelet_log for node in NODES}
    for name, log in logs.items() if status else ():
        lines = log.read_text(errors="replace").splitlines()
        print(f"--- the end of the log of {name}", *lines[-_LOG_LINES:], sep="\n")
    for process in processes:
        process.check()
    for node in NODES:
        _check_kubelet(node)
    if left := _cluster_wide_objects(cluster) - before:
        raise UnstuckError(f"the tests would have left this in an existing cluster: {', '.join(sorted(left))}")
    return status


def _cluster_wide_objects(cluster):
    kinds = f"namespaces,pv,priorityclasses,{CLUSTER_WIDE}"
    return set(cluster.run("kubectl", "get", kinds, "-o=name").stdout.split())


def _start(cluster, program, *flags):
    return cluster.spawn(program, [binaries.find(program), f"--kubeconfig={cluster.kubeconfig}", *flags])


def _make_namespaces(cluster, node):
    """The node gets its own /run, /var/lib and /var/log, and sees its cgroups as the roots."""
    lib = node.folder / "lib"
    (scratch := lib / isolation.SCRATCH.name).mkdir(parents=True)
    holder = cluster.spawn(node.name, node.in_its_cgroups("unshare", *NAMESPACES, "sleep", "infinity"))
    program = Path(f"/proc/{holder.child.pid}/comm")
    cluster.wait_while_running(holder, lambda: program.read_text() == "sleep\n", f"the namespaces of {node.name}")
    (node.folder / "namespaces.pid").write_text(str(holder.child.pid))
    for folder in ("/run", "/var/log"):
        node.run("mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", node.name, folder)
    node.run("mount", "--bind", isolation.SCRATCH, scratch)
    node.run("mount", "--rbind", lib, isolation.SCRATCH.parent)
    cgroups.mount_own_as_root(node.run)
    node.run("mount", "--make-rshared", "/")  # with its pods: unshare has cut the tie to the other nodes
    node.run("hostname", node.name)


def _start_node(cluster, node):
    _make_namespaces(cluster, node)
    network.connect(node)
    containerd = runtime.start(cluster, node)
    (node.folder / "config").write_text(json.dumps(_KUBELET))
    (node.folder / "kubeconfig").symlink_to(cluster.kubeconfig)
    node.start_kubelet()
    proxy = node.command(binaries.find("kube-proxy"), f"--kubeconfig={cluster.kubeconfig}", *_KUBE_PROXY)
    return containerd, cluster.spawn(f"{node.name}-kube-proxy", proxy)


def _check_kubelet(node):
    if not node.has_kubelet():
        last = node.kubelet_log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
        raise UnstuckError("\n".join([f"the kubelet of {node.name} has ended:", *last]))


def _takes_pods(cluster, node):
    _check_kubelet(node)
    live = cluster.api.get(NODE, "", node.name)
    return condition_of(live, "Ready").get("status") == "True" and not dig(live, "spec", "taints")


def _start_storage(cluster):
    process = cluster.spawn("storage", [sys.executable, "-m", storage.__name__, cluster.kubeconfig])
    cluster.wait_while_running(
        process, lambda: len(cluster.api.select(STORAGE_CLASS)) == len(storage.CLASSES), "the storage driver"
    )
    return process
