"""The names under which a workload mounts PVCs: those that its pod template gives, and those of its claim templates."""

from unstuck.changes.deciding import mounts
from unstuck.formats.stored import Pending
from unstuck.kube.objects import Json, name_of, text_at
from unstuck.kube.statefulset import ordinal_in, ordinals, templates_by_name


def has_templates(workload: Json) -> bool:
    return bool(templates_by_name(workload))


def is_plain(workload: Json, claim: str) -> bool:
    return claim in mounts.plain_claims(workload).values()


def ordinal_of(workload: Json, claim: str) -> int | None:
    """Of the replica that mounts the claim, or would if the set were scaled up. A plain one counts as the first's."""
    if is_plain(workload, claim):
        return ordinals(workload).start
    found = (ordinal_in(f"{template}-{name_of(workload)}", claim) for template in templates_by_name(workload))
    return next((ordinal for ordinal in found if ordinal is not None), None)


def is_mounted(workload: Json, claim: str) -> bool:
    return ordinal_of(workload, claim) is not None


def is_needed(workload: Json, claim: str) -> bool:
    """Under `whenScaled: Delete`, the claim of a replica that is scaled down is meant to go."""
    if (ordinal := ordinal_of(workload, claim)) is None:
        return False
    goes = text_at(workload, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
    return not goes or ordinal in ordinals(workload) or is_plain(workload, claim)


def left_by(old: Json, wanted: Json) -> list[str]:
    """The claim templates and the plain claims that only the old workload has."""
    before, after = ({*templates_by_name(one), *mounts.plain_claims(one).values()} for one in (old, wanted))
    return sorted(before - after)


def next_name(old: Json, wanted: Json, pending: Pending, claim: str) -> str | None:
    """What the pending change renames the claim to, if it does."""
    ordinal = ordinal_of(old, claim)

    def name_in(workload: Json, volume: str) -> str | None:
        if plain := mounts.plain_claims(workload).get(volume):
            return plain if ordinal == ordinals(old).start else None
        return f"{volume}-{name_of(old)}-{ordinal}"

    for volume, source in mounts.successions(old, wanted).items():
        if {volume, source} & set(pending.moves or ()) and name_in(old, source) == claim:
            return name_in(wanted, volume)
    return None
