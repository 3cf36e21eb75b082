"""Many moves at once, as the pods and claims of a namespace show them."""

import json
from collections import Counter, defaultdict

from tests.support.moves import MOVE, signing, smaller
from unstuck.formats import annotations
from unstuck.kube.objects import TEMPLATE, has_finished, is_deleting, labels_of, text_at, with_value


def one_replica(name, node=None, *, moved=False):
    manifest = smaller(name=name, replicas=1, annotations=MOVE) if moved else signing(name=name, replicas=1)
    return with_value(manifest, (*TEMPLATE, "spec", "nodeSelector"), node and {"kubernetes.io/hostname": node})


def shown(space, *arguments, **more):
    """The changes under way, by the name of their object."""
    done = space.unstuck("status", "-n", space.name, "-o", "json", *arguments, **more)
    return {one["name"]: one for one in json.loads(done.stdout)["changes"]}


def busy_by_node(pods):
    """How many replicas are being copied or held."""
    busy = defaultdict(set)
    for name, pod in pods.items():
        copies = annotations.MOVE in labels_of(pod) and not (is_deleting(pod) or has_finished(pod))
        if (copies or annotations.HELD in labels_of(pod)) and (node := text_at(pod, "spec", "nodeName")):
            busy[node].add(name.removesuffix("-mover"))
    return Counter({node: len(names) for node, names in busy.items()})
