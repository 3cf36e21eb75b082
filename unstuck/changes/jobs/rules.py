"""The rules for an update of a Job."""

from functools import partial, reduce

from unstuck.changes.deciding import by_table, rewrite
from unstuck.changes.deciding.decision import Change, Decision, Difference, Effect, Request, Ruling
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.deciding.rules import Rules
from unstuck.config.model import Config
from unstuck.formats.annotations import Accept
from unstuck.formats.stored import Pending
from unstuck.frozen.stored import JOB_LABELS, stored
from unstuck.kube import selectors
from unstuck.kube.objects import TEMPLATE_LABELS, Json, dig, digest, map_at, uid_of, with_value
from unstuck.kube.resources import JOB

_IMMUTABLE = (
    *("template", "selector", "completions", "completionMode", "podFailurePolicy", "backoffLimitPerIndex"),
    *("managedBy", "successPolicy"),
)
_TTL = "ttlSecondsAfterFinished"
# These are valid only together with the others, or would start or end the old Job.
_ALONG = (
    *("manualSelector", "parallelism", "backoffLimit", "maxFailedIndexes", "podReplacementPolicy"),
    *("suspend", "activeDeadlineSeconds", _TTL),
)
_SELECTOR = ("spec", "selector")
_NO_LIMIT = 2**31 - 1


def decide(old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request) -> Decision:
    wanted = _completed(old, new)
    kept = [
        Difference(change, path[1], selectors.as_text({"matchLabels": labels}), None, whole_path=".".join(path))
        for change, path, labels in (
            (Change.SELECTOR, _SELECTOR, map_at(old, *_SELECTOR, "matchLabels")),
            (Change.TEMPLATE, TEMPLATE_LABELS, map_at(wanted, *TEMPLATE_LABELS)),
        )
        if map_at(new, *path) != map_at(wanted, *path)
    ]
    return by_table.decide(RULES, old, wanted, kept, facts, config, now, request)


def _completed(old: Json, new: Json) -> Json:
    """`kubectl replace` and a null take away the selector and the labels that the API server has generated."""
    if dig(old, "spec", "manualSelector") or dig(new, "spec", "manualSelector"):
        return new
    generated = {key: value for key, value in map_at(old, *TEMPLATE_LABELS).items() if key in JOB_LABELS}
    new = with_value(new, TEMPLATE_LABELS, map_at(new, *TEMPLATE_LABELS) | generated or None)
    return with_value(new, _SELECTOR, dig(new, *_SELECTOR) or dig(old, *_SELECTOR))


def afresh(old: Json, new: Json) -> Json:
    """Without the old Job's UID, by which the new one would take the old one's pods for its own, and without the
    defaults that the old one got for fields which the new one lacks, or for lacking them.
    """
    before, after = old["spec"], new["spec"]
    if "podFailurePolicy" in after and after.get("podReplacementPolicy") == before.get("podReplacementPolicy"):
        new = with_value(new, ("spec", "podReplacementPolicy"), None)
    if "backoffLimitPerIndex" in before.keys() - after and after.get("backoffLimit") == _NO_LIMIT:
        new = with_value(new, ("spec", "backoffLimit"), None)
    places = (("metadata", "labels"), TEMPLATE_LABELS, (*_SELECTOR, "matchLabels"))
    stale = [(*path, key) for path in places for key, value in map_at(new, *path).items() if value == uid_of(old)]
    new = reduce(lambda job, path: with_value(job, path, None), stale, new)
    return new if dig(new, "spec", "manualSelector") else with_value(new, _SELECTOR, None)


def _between(old: Json, new: Json) -> list[Difference]:
    return by_table.refused_anywhere(JOB, old, new)


def _split(old: Json, wanted: Json, found: list[Difference], manager: str) -> tuple[Json, Pending]:
    """The old Job loses its time to live. Otherwise it could go as soon as it ends, and the pending change with it."""
    without_ttl = with_value(old, ("spec", _TTL), None)
    return rewrite.split(without_ttl, wanted, found, manager, along=(*_IMMUTABLE, *_ALONG))


def _fingerprint(job: Json) -> str:
    """An apply that drops `completions` leaves the default of `parallelism`, with which none is the same as one."""
    spec = stored(JOB.kind, job)["spec"]
    spec = {"completions": 1} | spec if spec.get("parallelism") == 1 else spec
    return digest({key: spec.get(key) for key in _IMMUTABLE})


RULES = Rules(
    resource=JOB,
    noun="Job",
    frozen=(*_IMMUTABLE, *_ALONG),
    promise=lambda rulings: "Until then, whatever waits for this Job sees the old one.",
    mode=lambda config: config.objects_mode("jobs"),
    check_shape=partial(by_table.check_shape, JOB),
    between=_between,
    refused=lambda found, old, new, facts: found and by_table.refused_here(JOB, old, new, facts),
    fingerprint=_fingerprint,
    rule=lambda found, old, new, facts: [Ruling(one, Accept.RECREATE, Effect.RUN_AGAIN) for one in found],
    split=_split,
    obstacles=lambda old, wanted, rulings, facts: (),
    kubernetes_says=by_table.kubernetes_says,
    may_be_forced=True,
    deletes_claims=lambda job: False,
)
