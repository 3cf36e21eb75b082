"""The cluster's network: one bridge with the control plane and the nodes on it, and no way out."""

import json
from contextlib import ExitStack, contextmanager

from tests.node.harness.commands import run
from tests.node.harness.node import NODES, RealNode

CONTROL_PLANE, PODS, SERVICES = "10.240.0.1", "10.244.0.0/16", "10.96.0.0/16"
_BRIDGE = "nodes"


def make_bridge():
    run("ip", "link", "set", "lo", "up")
    # With an address of its own, a bridge does not take another whenever a port comes or goes.
    run("ip", "link", "add", _BRIDGE, "address", "02:00:00:00:00:01", "up", "type", "bridge")
    run("ip", "address", "add", f"{CONTROL_PLANE}/24", "dev", _BRIDGE)


def connect(node):
    peer = ("peer", "name", "eth0", "netns", str(node.pid_of("namespaces")))
    run("ip", "link", "add", node.name, "up", "master", _BRIDGE, "type", "veth", *peer)
    run("ip", "route", "add", node.pod_range, "via", node.address)
    script = [
        "ip link set lo up",
        "ip link set eth0 up",
        f"ip address add {node.address}/24 dev eth0",
        f"ip link add cni0 address 02:00:00:00:01:0{node.number} up type bridge",
        f"ip route add default via {CONTROL_PLANE}",  # without a route, a Service's address is unreachable
        *(f"ip route add {other.pod_range} via {other.address}" for other in NODES if other != node),
        "echo 1 > /proc/sys/net/ipv4/ip_forward",
    ]
    node.run("sh", "-ec", "\n".join(script))


def cni_config(node):
    addresses = {"type": "host-local", "subnet": node.pod_range, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "hairpinMode": True}
    return json.dumps({"cniVersion": "1.0.0", "name": "pods", **bridge, "ipam": addresses})


def _addresses(end):
    return f"{end.address},{end.pod_range}" if isinstance(end, RealNode) else end["status"]["podIP"]


@contextmanager
def cut(one, other, port=None):
    """Silently drops what passes between the two, or only what goes to or comes from one TCP port.

    Each is a node with all its pods, or one pod as the API gives it. Gives a function that counts the dropped packets.
    """
    only = ("-p", "tcp", "-m", "multiport", "--ports", str(port)) if port else ()

    def iptables(node, *arguments):
        return node.run("iptables", "--wait", "-t", "raw", *arguments)

    def dropped():
        listed = (iptables(node, "-L", "PREROUTING", "--verbose", "--exact", "--numeric") for node in NODES)
        return sum(int(line.split()[0]) for rules in listed for line in rules.splitlines() if "DROP" in line)

    with ExitStack() as stack:
        for node in NODES:
            for source, target in ((one, other), (other, one)):
                rule = ("PREROUTING", "-s", _addresses(source), "-d", _addresses(target), *only, "-j", "DROP")
                iptables(node, "-A", *rule)
                stack.callback(iptables, node, "-D", *rule)
        yield dropped
