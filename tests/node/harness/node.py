"""The test cluster's control plane, with a real scheduler, containerd, kubelet and kube-proxy beside it.

All of this runs inside the namespaces of `isolation.run`. The tests get the cluster through the options that point them
at any other, so they know nothing of how it was made.
"""

import json
import os
import subprocess
import sys

from tests.node.harness import images, isolation, packages, storage
from tests.node.harness.commands import run
from tests.node.installation import CLUSTER_WIDE
from tests.support import sharing
from unstuck.demo.cluster import binaries, control_plane
from unstuck.errors import UnstuckError
from unstuck.kube.objects import condition_of
from unstuck.kube.resources import NODE, STORAGE_CLASS

PROGRAMS = ("kube-scheduler", "kubelet", "kube-proxy")
_NAME = "node-a"
_BRIDGE, _ADDRESS, _PODS, _SERVICES = "cni0", "10.244.0.1", "10.244.0.0/24", "10.96.0.0/16"
_SOCKET = "/run/containerd/containerd.sock"
_API_SERVER_FLAGS = (
    f"--service-cluster-ip-range={_SERVICES}",
    "--endpoint-reconciler-type=lease",  # pods reach the API server through the Service `kubernetes`
    "--kubelet-preferred-address-types=InternalIP",  # there is no DNS
    *sharing.API_SERVER_FLAGS,
)
_CONTAINERD = """
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox}"
restrict_oom_score_adj = true  # lowering a score takes a capability that root may lack
disable_apparmor = true  # it would load a profile into the machine's kernel
cni = {{bin_dir = "{plugins}", conf_dir = "{folder}/cni"}}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "type": "bridge",
    "bridge": _BRIDGE,
    "hairpinMode": True,
    "ipam": {"type": "host-local", "subnet": _PODS, "gateway": _ADDRESS, "routes": [{"dst": "0.0.0.0/0"}]},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    # Nothing but the node itself can reach its network.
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
}
_LOG_LINES = 10


def build_images(command):
    """The first half, which still has the machine's network."""
    sources = packages.debian_sources()
    isolation.hide_the_machine()
    images.build(sources)
    isolation.continue_offline(run_command, command)


def run_command(command):
    isolation.guard_kernel_settings()
    run("mount", "--make-rshared", "/")  # among the node's own namespaces: unshare has cut the tie to the machine's
    _make_network()
    with control_plane.running(print, stand_in=False, address=_ADDRESS, api_server_flags=_API_SERVER_FLAGS) as cluster:
        print("Starting containerd, the kubelet, kube-scheduler and kube-proxy")
        processes = [_start_containerd(cluster), *_start_node(cluster), _start_storage(cluster)]
        target = {
            "kubeconfig": cluster.kubeconfig,
            "image": images.PRODUCT,
            "postgres-image": images.POSTGRES,
            "storage-class": storage.CLASS,
            "other-storage-class": storage.OTHER_CLASS,
        }
        flags = [f"--{name}={value}" for name, value in target.items()]
        before = _cluster_wide_objects(cluster)
        status = subprocess.call([*command, *flags])
        for process in processes if status else ():
            lines = process.log.read_text(errors="replace").splitlines()
            print(f"--- the end of the log of {process.name}", *lines[-_LOG_LINES:], sep="\n")
        for process in processes:
            process.check()
        if left := _cluster_wide_objects(cluster) - before:
            raise UnstuckError(f"the tests would have left this in an existing cluster: {', '.join(sorted(left))}")
        return status


def _cluster_wide_objects(cluster):
    return set(cluster.run("kubectl", "get", f"namespaces,pv,{CLUSTER_WIDE}", "-o=name").stdout.split())


def _make_network():
    run("ip", "link", "set", "lo", "up")
    # With an address of its own, the bridge does not take another whenever a pod comes or goes.
    run("ip", "link", "add", _BRIDGE, "address", "02:00:00:00:00:01", "up", "type", "bridge")
    run("ip", "address", "add", f"{_ADDRESS}/24", "dev", _BRIDGE)
    run("ip", "route", "add", "default", "dev", _BRIDGE)  # without a route, a Service's address is unreachable
    with open("/proc/sys/net/ipv4/ip_forward", "w") as setting:
        setting.write("1")


def _start_containerd(cluster):
    folder = cluster.folder
    (folder / "cni").mkdir()
    (folder / "cni" / "pods.conf").write_text(json.dumps(_NETWORK))
    config = folder / "containerd.toml"
    config.write_text(_CONTAINERD.format(folder=folder, sandbox=images.SANDBOX, plugins=packages.CNI_PLUGINS))
    path = f"{packages.CONTAINERD}{os.pathsep}{os.environ['PATH']}"
    process = cluster.spawn("containerd", [packages.CONTAINERD / "containerd", f"--config={config}"], PATH=path)
    cluster.wait_while_running(process, lambda: os.path.exists(_SOCKET), "containerd")
    for archive in list(images.ARCHIVES.iterdir()):
        run(packages.CONTAINERD / "ctr", f"--address={_SOCKET}", "--namespace=k8s.io", "images", "import", archive)
        archive.unlink()
    return process


def _start_node(cluster):
    config = cluster.folder / "kubelet.json"
    config.write_text(json.dumps(_KUBELET))
    flags = {
        "kube-scheduler": ["--leader-elect=false", "--secure-port=0"],
        "kubelet": [f"--config={config}", f"--hostname-override={_NAME}", f"--node-ip={_ADDRESS}"],
        "kube-proxy": [
            f"--hostname-override={_NAME}",
            f"--cluster-cidr={_PODS}",
            "--oom-score-adj=0",
            # At 0, it leaves the kernel's settings alone.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        ],
    }
    started = {
        name: cluster.spawn(name, [binaries.find(name), f"--kubeconfig={cluster.kubeconfig}", *flags[name]])
        for name in PROGRAMS
    }
    cluster.wait_while_running(
        started["kubelet"],
        lambda: condition_of(cluster.api.get(NODE, "", _NAME), "Ready").get("status") == "True",
        "the node to be ready",
    )
    # The controller that would take the not-ready taint off is not running.
    cluster.api.patch(NODE, "", _NAME, {"spec": {"taints": None}})
    return started.values()


def _start_storage(cluster):
    process = cluster.spawn("storage", [sys.executable, "-m", storage.__name__, cluster.kubeconfig])
    cluster.wait_while_running(process, lambda: cluster.api.get(STORAGE_CLASS, "", storage.CLASS), "the storage driver")
    return process
