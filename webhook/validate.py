"""/validate: only someone who could make a change by hand may ask for it, and new sets are warned of traps."""

import asyncio
from dataclasses import dataclass

from unstuck_core import annotations, logs, stored
from unstuck_core.annotations import Accept, Mode, lowest, mode_of
from unstuck_core.config import Config
from unstuck_core.kube.client import Kube, KubeError
from unstuck_core.kube.resources import ACCESS_REVIEW, CLAIM, POD, STATEFUL_SET, Resource
from unstuck_core.objects import Json, annotations_of, dig, labels_of, map_at, name_of, namespace_of
from unstuck_core.sets import differences, messages, rewrite, shape, statefulset
from unstuck_core.sets.decide import Verdict
from unstuck_core.sets.differences import Change
from unstuck_core.text import quoted
from webhook import metrics, review
from webhook.review import Review, User

# The chart's match condition lists the same keys.
VERSION_LABELS = ("helm.sh/chart", "chart", "app.kubernetes.io/version", "version")
_REVIEW_SECONDS = 8

Right = tuple[str, Resource]
_RECREATE: tuple[Right, ...] = (("delete", STATEFUL_SET), ("create", STATEFUL_SET))
_REMAKE: tuple[Right, ...] = (("delete", CLAIM), ("delete", POD))
_ROLL: tuple[Right, ...] = (("patch", POD), ("delete", POD))
_FOR_CHANGE: dict[Change, tuple[Right, ...]] = {
    Change.GROW: (("patch", CLAIM),),
    Change.CLAIM_METADATA: (("patch", CLAIM),),
    Change.SELECTOR: _ROLL,
    Change.SERVICE_NAME: _ROLL,
    Change.ADD_CLAIM: _ROLL,
    Change.DROP_CLAIM: _ROLL,
}
_EVERYTHING = list(dict.fromkeys((*_RECREATE, ("patch", CLAIM), *_REMAKE, *_ROLL)))


def rights_for(live: Json) -> list[Right]:
    """From what `pending` asks for, not what it says of itself, and for the worst that the facts could make it."""
    try:
        if not (pending := stored.pending_of(live)):
            return _EVERYTHING
        wanted = rewrite.join(live, pending)
        shape.check(wanted)
        changes = {difference.change for difference in differences.between(live, wanted)}
    except (stored.NewerFormat, shape.Malformed, RecursionError):
        return _EVERYTHING
    rights = [*_RECREATE, *(right for change in sorted(changes) for right in _FOR_CHANGE.get(change, ()))]
    if Change.STORAGE_CLASS in changes and {Accept.RESTART_PODS, Accept.LEAVE_DATA} & set(pending.accepted):
        rights += _REMAKE
    if statefulset.deletes_claims(live):
        rights.append(("patch", CLAIM))
    return list(dict.fromkeys(rights))


@dataclass(frozen=True)
class Validator:
    kube: Kube
    config: Config

    async def answer(self, asked: Review) -> Json:
        old, new, user = asked.old, asked.new, asked.user
        if not (old and new):
            return review.allow(self._version_warnings(new) if new else ())
        if annotations_of(new).get(annotations.PENDING) in (None, annotations_of(old).get(annotations.PENDING)):
            return review.allow()
        objection = await self._objection(user, new)
        metrics.ADMISSIONS[metrics.PENDING_CHECK, Verdict.REFUSE if objection else Verdict.ALLOW].inc()
        if not objection:
            return review.allow()
        message = f"{messages.title(old)}: {objection}"
        logs.warning(message, verdict=Verdict.REFUSE, user=user.username)
        return review.refuse(old, 403, message)

    async def _objection(self, user: User, new: Json) -> str | None:
        """Any failure is a refusal: this guards rights that the requester may not have."""
        try:
            rights = rights_for(new)
            async with asyncio.timeout(_REVIEW_SECONDS):
                allowed = await asyncio.gather(*(self._may(user, right, new) for right in rights))
        except (KubeError, TimeoutError) as error:
            return f"the requester's rights could not be checked: {str(error) or 'no answer in time'}"
        except Exception as error:
            logs.bug("could not check a requester's rights", error, object=messages.title(new))
            return f"{annotations.PENDING} could not be read."
        missing = [f"{verb} {kind.plural}" for (verb, kind), may in zip(rights, allowed, strict=True) if not may]
        if not missing:
            return None
        return (
            f"this change recreates the set, which kube-unstuck does only for someone who could do it by hand. "
            f"{quoted(user.username)} may not {', '.join(missing)} in this namespace."
        )

    async def _may(self, user: User, right: Right, live: Json) -> bool:
        verb, resource = right
        attributes = {
            "verb": verb,
            "group": resource.group,
            "resource": resource.plural,
            "namespace": namespace_of(live),
        }
        if right == ("delete", STATEFUL_SET):
            attributes["name"] = name_of(live)
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        answer = await self.kube.create(ACCESS_REVIEW, {"spec": {**who, "resourceAttributes": attributes}})
        return dig(answer, "status", "allowed") is True

    def _version_warnings(self, new: Json) -> list[str]:
        config = self.config
        if lowest(config.mode, config.statefulsets.mode, mode_of(new)) is Mode.OFF or config.excludes(
            namespace_of(new)
        ):
            return []
        places = [("the selector", map_at(new, "spec", "selector", "matchLabels"))]
        places += [
            (f"claim {quoted(name)}", labels_of(claim)) for name, claim in statefulset.templates_by_name(new).items()
        ]
        return [
            f"{messages.title(new)}: {place} has the label {key}, so each new version will have to recreate the set."
            for place, labels in places
            for key in VERSION_LABELS
            if key in labels
        ]
