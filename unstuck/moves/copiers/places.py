"""Reading from the cluster where a holder's volumes can be reached, and so where its movers can run."""

from collections.abc import Sequence
from dataclasses import dataclass

from unstuck.kube import selectors, topology
from unstuck.kube.claims import volume_of
from unstuck.kube.client import Query
from unstuck.kube.events import read_events
from unstuck.kube.objects import Json, has_finished, name_of, text_at
from unstuck.kube.resources import CLAIM, NODE, POD, VOLUME
from unstuck.kube.topology import Terms
from unstuck.moves.copiers import placing
from unstuck.moves.copiers.placing import Neighbour
from unstuck.moves.interfaces import Unavailable, Usage
from unstuck.moves.move import Move, failure
from unstuck.moves.pods import Errand, Placement
from unstuck.moves.transfers import Transfer
from unstuck.text import excerpt
from unstuck_mover.protocol import Task


@dataclass(frozen=True)
class Places:
    move: Move
    usage: Usage
    due: Sequence[Transfer]

    async def find_way(self) -> None:
        """Records it if no Node that reads the old volumes could have the new ones, and the holder's next pod."""
        if not self.move.way.apart and (new := topology.all_of(await self._new(), topology.of_pod(self.usage.like))):
            here = await self._readers()
            self.move.way.apart = bool(here) and not any(topology.allow(new, node) for node in here)
            await self.move.run.save()

    async def wait_until_open(self, written_on: str = "") -> None:
        """Until the holder could start on its new volumes. A cordon or an outage may last, so nothing times out."""
        usage, apart = self.usage, self.move.way.apart
        if usage.node and not topology.is_ready(usage.host):
            raise Unavailable(f"the Node {usage.node}, on which {self.move.name} runs, is not ready")
        if usage.host and not apart:
            nodes = [usage.host]
        elif written_on:
            nodes = list(filter(None, [await self.move.get(NODE, written_on)]))
        else:
            bound = await self._of_claims([one.staging for one in self.due])
            terms = bound if apart else topology.all_of(await self._old(), bound)
            nodes = await self._nodes(terms) if terms else []
            leaving = self.move.state.leaving
            if leaving and bound and nodes and not any(topology.allow(leaving.terms, node) for node in nodes):
                raise failure(await self._why_misplaced(min(map(name_of, nodes))))
        whys = {name_of(node): topology.why_closed(node, usage.tolerations) for node in nodes}
        if whys and all(whys.values()):
            name = min(whys)
            raise Unavailable(f"the Node {name} {whys[name]}, so {self.move.name} could not start on its new volumes")

    async def _why_misplaced(self, node: str) -> str:
        """A provisioner that has no room takes the Node's name off the claim, and any other may then serve it."""
        move, claims = self.move, {one.staging for one in self.due}
        failures = await read_events(
            move.kube,
            move.namespace,
            lambda event: text_at(event, "involvedObject", "name") in claims,
            "reason=ProvisioningFailed",
        )
        said = "".join(f" The provisioner first said: {excerpt(text_at(one, 'message'), 400)}" for one in failures[:1])
        return (
            f"a new volume of {move.name} was made for the Node {node}, and not where it was asked for. "
            f"Name a Node that has room with --to-node.{said}"
        )

    async def of(self, errand: Errand) -> Placement:
        move, usage, is_scout = self.move, self.usage, not errand.tasks
        if Task.SERVE in errand.tasks:
            return placing.to_read(usage, await self._readers())
        if not move.way.apart:  # a pod that mounts neither kind of volume must still go where both can be
            return placing.beside(usage, *(() if usage.host else (await self._old(), await self._new())))
        staying = await self._of_claims(sorted(set(usage.claims) - {one.name for one in self.due}))
        nodes = await self._nodes([])
        terms = topology.all_of(self._destination(nodes), staying, await self._new() if is_scout else [])
        return placing.in_its_stead(usage, move.state.mover.resources, terms, nodes, await self._neighbours(nodes))

    def _destination(self, nodes: list[Json]) -> Terms:
        """Karpenter makes no Node for a pod that names one, even to avoid it. A cordon does that as well."""
        if not (leaving := self.move.state.leaving):
            return []
        closed = (name_of(one) for one in nodes if topology.barriers(one, self.usage.tolerations))
        return [] if leaving.destination.off_node in closed and not leaving.destination.to_node else leaving.terms

    async def _nodes(self, terms: Terms) -> list[Json]:
        """Without the bulk of their status, since there can be thousands."""
        found: dict[str, Json] = {}
        is_plain = len(terms) == 1 and "matchFields" not in terms[0]
        labels = selectors.as_text(topology.as_selectors(terms)[0]) if is_plain else ""
        async for page in self.move.kube.pages(Query(NODE, labels=labels)):
            for node in (node for node in page.objects() if topology.allow(terms, node)):
                metadata = {key: node["metadata"].get(key) for key in ("name", "labels")}
                ready = {"type": "Ready", "status": str(topology.is_ready(node))}
                found[name_of(node)] = {"metadata": metadata, "spec": node["spec"], "status": {"conditions": [ready]}}
        return list(found.values())

    async def _readers(self) -> list[Json]:
        return [self.usage.host] if self.usage.host else await self._nodes(await self._old())

    async def _of_claims(self, names: Sequence[str]) -> Terms:
        volumes = [await self.move.get(VOLUME, volume_of(await self.move.get(CLAIM, name))) for name in names]
        return topology.all_of(*map(topology.of_volume, volumes))

    async def _old(self) -> Terms:
        volumes = [await self.move.get(VOLUME, volume_of(one.claim)) for one in self.due]
        return topology.all_of(*map(topology.of_volume, volumes))

    async def _new(self) -> Terms:
        """Where each new volume is, or could be made."""
        move, found = self.move, []
        for one in self.due:
            volume = await move.get(VOLUME, volume_of(await move.get(CLAIM, one.staging)))
            found.append(
                topology.of_volume(volume) if volume else topology.of_class(await move.storage_class(one.template))
            )
        return topology.all_of(*found)

    async def _neighbours(self, nodes: list[Json]) -> list[Neighbour]:
        move, by_name = self.move, {name_of(node): node for node in nodes}
        holder, state = move.holder, move.state
        planned = {name: way.node for name, way in state.ways.items() if way.node and name not in state.moved}
        pods = await move.kube.select(Query(POD, move.namespace), lambda pod: not has_finished(pod))
        places = ((pod, planned.get(name_of(pod)) or text_at(pod, "spec", "nodeName")) for pod in pods)
        return [
            Neighbour(pod, by_name[node], will_move=name_of(pod) in planned)
            for pod, node in places
            if node in by_name and not holder.includes(pod)
        ]
