"""Letting the two movers of a move between Nodes reach each other, and trust nobody else.

Each makes its own key, which never leaves its pod's memory, and gives the certificate in its status. So no Secret is
needed, and a key is gone when its pod is.
"""

import msgspec

from unstuck.formats import annotations
from unstuck.kube.client import unless
from unstuck.kube.objects import Json, annotations_of, digest, text_at, with_annotation
from unstuck.kube.resources import NETWORK_POLICY, POD, Ref
from unstuck.moves.copiers import movers
from unstuck.moves.move import Move
from unstuck.moves.pods import PEER
from unstuck_mover import protocol
from unstuck_mover.protocol import Peer, Task

_PAIR = annotations.PREFIX + "pair"


def label_for(owner: Json) -> Json:
    """`owner` refers to a staging claim."""
    return {_PAIR: digest(owner["uid"])[:16]}


async def admit(move: Move, owner: Json) -> None:
    """Under a default-deny policy the pair needs this one. It goes with the staging claim.

    Where it is refused, there may be no policy to get past, and a mover that is cut off says so.
    """
    label = label_for(owner)
    pair, ports = {"matchLabels": label}, [{"protocol": "TCP", "port": protocol.PORT}]
    metadata = {
        "namespace": move.namespace,
        "name": f"{move.name}-movers-{label[_PAIR][:6]}",
        "ownerReferences": [owner],
    }
    spec = {
        "podSelector": pair,
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [{"podSelector": pair}], "ports": ports}],
        "egress": [{"to": [{"podSelector": pair}], "ports": ports}],
    }
    with unless(400, 403, 409, 422):
        await move.kube.create(NETWORK_POLICY, {"metadata": metadata, "spec": spec})


async def introduce(move: Move, one: Json, other: Json) -> None:
    for pod, peer in ((one, other), (other, one)):
        report, address = movers.outcome(peer, Task.PREPARE), text_at(peer, "status", "podIP")
        if report and report.certificate and address:
            said = msgspec.json.encode(Peer(address, report.certificate)).decode()
            if annotations_of(pod).get(PEER) != said:
                await move.kube.patch(Ref.to(POD, pod, unchanged=False), with_annotation({}, PEER, said))
