"""Keeping the volumes of the PVCs that a deployer could prune because of a change.

Had Kubernetes refused the update, Helm and Flux would have stopped, and pruned nothing. After ours they go on, within
milliseconds, to delete a claim that has left the manifest. Argo CD, if it tracks by label, takes any claim that no
StatefulSet's template accounts for, and while the set is being recreated none does. So this is done during admission:
the volume is put on `Retain`, with all that `unstuck restore` needs, and the claim is marked. `settling.py` undoes it.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from unstuck.changes.deciding import claim_names
from unstuck.changes.deciding.rules import Rules
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.formats.stored import Keeping, Kept
from unstuck.kube import prune_marks
from unstuck.kube.claims import belongs_to, command_to_retain, is_scaled_away, volume_of
from unstuck.kube.client import Kube, KubeError, Query, each, unless
from unstuck.kube.managed_fields import entries_of, is_argo_cd
from unstuck.kube.objects import Json, annotations_of, contains, format_time, is_deleting, map_at, name_of
from unstuck.kube.resources import CLAIM, VOLUME, Ref
from unstuck.moves.volumes import kept as kept_volumes
from unstuck.moves.volumes import policy

_TRIES = 5  # the volume controller may be writing too


class CannotKeep(UnstuckError):
    pass


def is_argo_cds(workload: Json) -> bool:
    return any(is_argo_cd(str(entry.get("manager"))) for entry in entries_of(workload))


@dataclass(frozen=True)
class Keeper:
    kube: Kube
    config: Config
    rules: Rules
    old: Json  # the workload before the change
    admitted_on: str = ""  # its resourceVersion, during admission
    dry_run: bool = False

    async def keep_for(self, changing: Json, pending: stored.Pending) -> None:
        """`changing` is the workload that has the pending change. Raises CannotKeep."""
        old, wanted, by_argo = self.old, self.rules.join(changing, pending), is_argo_cds(changing)
        if not (claim_names.left_by(old, wanted) or (by_argo and claim_names.has_templates(old))):
            return

        async def keep(claim: Json) -> None:
            name = name_of(claim)
            if not claim_names.is_mounted(wanted, name):
                await self.keep(claim, filter(None, [claim_names.next_name(old, wanted, pending, name)]), must=True)
            elif by_argo and not (claim_names.is_plain(old, name) or is_deleting(claim) or is_scaled_away(claim)):
                await self.keep(claim, (), must=False)

        query = Query(CLAIM, self._workload.namespace)
        await each(keep, await self.kube.select(query, lambda claim: claim_names.is_mounted(old, name_of(claim))))

    @property
    def _workload(self) -> Ref:
        return Ref.to(self.rules.resource, self.old)

    async def keep(self, claim: Json, other_names: Iterable[str], *, must: bool = True) -> None:
        names = {name_of(claim), *other_names}
        for left in reversed(range(_TRIES)):
            try:
                names = await self._keep_volume(claim, names, must)
                break
            except KubeError as error:
                if error.status != 409 or not left:
                    raise
        labels = {annotations.RENAMING: kept_volumes.label_for(self._workload)} if len(names) > 1 else {}
        patch = {"metadata": {"annotations": prune_marks.to_mark(claim), "labels": labels}}
        if not (self.dry_run or contains(claim, patch)):
            with unless(404, 409):  # it has gone, or has been replaced
                await self.kube.patch(Ref.to(CLAIM, claim, unchanged=False), patch)

    async def _keep_volume(self, claim: Json, names: set[str], must: bool) -> set[str]:
        """Gives the names that are now on record."""
        volume = await self.kube.get(Ref(VOLUME, "", volume_of(claim))) if volume_of(claim) else None
        bound_to, namespace = map_at(volume, "spec", "claimRef"), self._workload.namespace
        if not volume or is_deleting(volume) or bound_to.get("namespace") != namespace:
            return set()
        if not self.config.statefulsets.move_data:
            if must and volume["spec"][stored.POLICY] != "Retain":
                raise CannotKeep(_retain_by_hand(claim))
            return set()
        # A claim that only reserves a name is not yet the one that has the volume.
        holder = (
            claim
            if bound_to["name"] == name_of(claim)
            else await self.kube.get(Ref(CLAIM, namespace, bound_to["name"]))
        )
        earlier = stored.record_on(volume)
        if earlier and earlier.moved_to:  # its data has gone on to another volume
            return set()
        if holder and belongs_to(volume, holder):
            saved = stored.saved_claim(prune_marks.marked(holder))
        elif earlier and earlier.kept:
            saved = earlier.claim
        else:
            return set()
        before = earlier.kept if earlier and earlier.kept else Kept("", "", Keeping.LEFT)
        kept = Kept(
            self.rules.resource.kind,
            name_of(self.old),
            Keeping.OPEN,
            sorted({*names, *before.names, bound_to["name"]}),
            self.rules.deletes_claims(self.old) or annotations.RETAINED in annotations_of(self.old),
            self.admitted_on or before.admitted_on,
        )
        # Admission always writes. An auditor that is about to undo an earlier record then fails on its precondition.
        is_current = earlier and (earlier.claim, before, volume["spec"][stored.POLICY]) == (saved, kept, "Retain")
        if not self.dry_run and (self.admitted_on or not is_current):
            at = format_time(time.time(), "microseconds")
            record = stored.SetAside(claim=saved, at=at, reclaim_policy=policy.own_policy(volume), kept=kept)
            await policy.keep(self.kube, volume, record, kept_volumes.label_for(self._workload))
        return set(kept.names)


def _retain_by_hand(claim: Json) -> str:
    patch = command_to_retain(volume_of(claim))
    return (
        f"Your deployer may prune the claim {name_of(claim)} once no pod template mounts it, and its volume would be "
        "deleted with it. With statefulsets.moveData false, kube-unstuck cannot prevent that. "
        f"Run this and apply again:\n  {patch}"
    )
