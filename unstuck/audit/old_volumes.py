"""The expiry of the volumes that moves have left, after `moves.keepOldFor`."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

from unstuck.audit import freeing
from unstuck.audit.cache import View
from unstuck.audit.expiry_settings import ExpirySettings
from unstuck.audit.findings import Finding, Fix
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES
from unstuck.audit.only_copy import Evidence, judge
from unstuck.formats.annotations import lowest
from unstuck.kube.objects import format_time
from unstuck.kube.resources import VOLUME
from unstuck.text import command


def expired(view: View, naming: Mapping[str, str], settings: ExpirySettings) -> Iterator[Finding]:
    """`naming` is as in `Evidence`."""
    is_ordered = settings.keep_old_for is not None
    key, keep = ("keepOldFor", settings.keep_old_for) if is_ordered else ("keepFor", settings.keep_for)
    if keep is None or keep == math.inf:
        return
    old = [(one, one.aside) for one in view[VOLUMES] if one.aside and one.aside.moved]
    if not old:
        return
    around = _evidence(view, naming)
    for volume, aside in old:
        assessment = judge(volume, around)
        if assessment.passing or freeing.is_being_freed(volume) or volume.phase not in ("Released", "Failed"):
            continue
        mode = lowest(volume.mode, assessment.copy.mode) if assessment.copy else volume.mode
        found = partial(Finding, volume.ref(VOLUME), mode, at_once=True, ordered=is_ordered)
        why = f"it was set aside on {format_time(aside.at)}, and {key} has run out; {assessment.why}"
        due, free = aside.at + keep, command("unstuck", "free", f"pv/{volume.name}")
        if assessment.may_be_only_copy:
            yield found("only-copy", f"{why}, so it may be the only copy", due, f"if nobody needs its data: {free}")
        elif obstacle := freeing.why_impossible(volume):
            yield found("cannot-free", why, due, obstacle)
        elif freeing.is_retained(volume):
            yield found("retained", f"{why}. Its own reclaim policy is {aside.reclaim_policy}, so it stays", due, free)
        else:
            writes = freeing.writes(volume, (one for one, _ in old), around)
            yield found("expired", why, due, fix=Fix("put it on Delete, so that its provisioner frees it", (*writes,)))


def _evidence(view: View, naming: Mapping[str, str]) -> Evidence:
    return Evidence(
        volume=lambda name: view.named(VOLUMES, name),
        claim=lambda name: view.named(CLAIMS, name),
        naming=naming,
        marks={one.move for one in view[CLAIMS] if one.move},
        journals=None if view.lacks(JOURNALS) else {(one.kind, one.workload_name) for one in view[JOURNALS]},
    )
