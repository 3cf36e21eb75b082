"""The step `keep`, and what else a set's change does about claims that a deployer may prune."""

from unstuck.changes.deciding import claim_names
from unstuck.changes.recreating import settling
from unstuck.changes.recreating.keeping import Keeper
from unstuck.changes.recreating.pruning import Parts
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.formats import stored
from unstuck.kube import set_pods
from unstuck.kube.claims import volume_of
from unstuck.kube.objects import Json, dig, name_of
from unstuck.kube.resources import CLAIM, POD, REVISION, Ref
from unstuck.kube.statefulset import fingerprint
from unstuck.moves.volumes import binding
from unstuck.moves.volumes import kept as kept_volumes
from unstuck.moves.volumes.kept import KeptVolume

PARTS = Parts((REVISION, POD), set_pods.parts_of)


def keeper(run: SetRun) -> Keeper:
    return Keeper(run.kube, run.inquiry.config, run.rules, run.live or run.journal.workload)


async def keep(run: SetRun) -> list[KeptVolume]:
    """Admission has done this too, but a claim may have been made or bound since."""
    if not run.journal.keeps:
        return []
    await keeper(run).keep_for(run.live, run.journal.pending)
    volumes = await kept_volumes.of_workload(run.kube, run.ref) if run.inquiry.config.statefulsets.move_data else []
    run.journal.kept = [name_of(one.raw) for one in volumes]
    return volumes


async def keep_and_take_back(run: SetRun) -> None:
    """A rollback returns to the claims that were left behind. Those that have been pruned since get their volumes."""
    volumes, wanted, previous = (
        await keep(run),
        run.wanted,
        stored.previous_of(run.live),
    )
    if not previous or previous.fields != fingerprint(wanted):
        return

    def is_wanted(one: KeptVolume) -> bool:
        return claim_names.is_needed(wanted, one.claim) and not claim_names.is_mounted(run.live, one.claim)

    for one in filter(is_wanted, volumes):
        claim = await run.kube.get(Ref(CLAIM, run.ref.namespace, one.claim)) or {}
        is_empty = volume_of(claim) not in ("", name_of(one.raw)) and not dig(claim, "spec", "dataSourceRef")
        if is_empty and claim_names.is_plain(wanted, one.claim):  # the same rollback has created it
            await binding.displace(run.kube, claim, name_of(one.raw))
    await settling.bring_back(run.kube, volumes, is_wanted)


async def bring_back(run: SetRun, statefulset: Json) -> None:
    """Those that the set mounts, and that were pruned while it was away."""
    volumes = await kept_volumes.named(run.kube, run.ref.namespace, run.journal.kept)
    await settling.bring_back(run.kube, volumes, lambda one: settling.is_still_needed(one, statefulset))
