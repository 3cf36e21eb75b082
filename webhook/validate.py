"""/validate: only someone who could make a change by hand may ask for it, and new workloads are warned of traps.

The auditor acts on the annotation `pending` with its own wide rights, and anyone who may update a workload can write
an annotation. So this webhook fails closed: whatever it cannot check, it refuses. That also makes it the place to
keep the volumes that a change leaves behind, since no pending change is stored without its answer.

A `pending` that was written while kube-unstuck was not installed has never been checked. Its author could update that
workload, though, and so could already run anything on its volumes.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from unstuck import logs
from unstuck.changes.deciding.decision import Verdict
from unstuck.changes.kind import Kind
from unstuck.changes.recreating.keeping import CannotKeep, Keeper
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode, lowest, mode_of
from unstuck.kube.client import Kube, KubeError
from unstuck.kube.objects import Json, annotations_of, labels_of, namespace_of, uid_of, version_of
from unstuck.kube.resources import Ref
from unstuck.kube.shapes import Malformed
from webhook import metrics, requester, review
from webhook.review import Review

_REVIEW_SECONDS = 8


@dataclass(frozen=True)
class Validator:
    kube: Kube
    config: Config
    install_namespace: str

    async def answer(self, asked: Review) -> Json:
        old, new = asked.old, asked.new
        if asked.kind and not old:  # `pending` names a UID, so on a new object it is void
            return review.allow(self._warnings(asked.kind, new) if new else ())
        gains_label = annotations.PENDING in labels_of(new).keys() - labels_of(old).keys()
        checked = None if gains_label else annotations_of(old).get(annotations.PENDING)
        if annotations_of(new).get(annotations.PENDING) in (None, checked):
            return review.allow()
        objection = await self._objection(asked)
        metrics.ADMISSIONS[metrics.PENDING_CHECK, Verdict.REFUSE if objection else Verdict.ALLOW].inc()
        if not objection:
            return review.allow()
        message = f"{asked.title}: {objection}"
        logs.warning(message, verdict=Verdict.REFUSE, user=asked.user.username)
        return review.refuse(asked, 403, message)

    async def _objection(self, asked: Review) -> str | None:
        if not asked.kind:
            # While kube-unstuck is being upgraded, a newer auditor may be there to act on it.
            return (
                f"this release of kube-unstuck cannot check {annotations.PENDING} on this kind of object. "
                "If kube-unstuck is being upgraded, try again when that is over."
            )
        doing = "the requester's rights could not be checked"
        try:
            async with asyncio.timeout(_REVIEW_SECONDS):
                if lacking := await requester.lacks(self.kube, self.config, asked.kind, asked, asked.new):
                    return lacking
                if untrue := await requester.misstates(self.kube, self.install_namespace, asked):
                    return untrue
                doing = "the volumes that it leaves could not be made safe"
                await self._keep_volumes(asked.kind, asked)
                return None
        except CannotKeep as error:
            return str(error)
        except (KubeError, TimeoutError) as error:
            return f"{doing}: {str(error) or 'no answer in time'}"
        except Exception as error:
            logs.bug("could not check a requester's rights", error, object=asked.title)
            return f"{annotations.PENDING} could not be read."

    async def _keep_volumes(self, kind: Kind[Any], asked: Review) -> None:
        """The deployer goes on to prune as soon as it has our answer."""
        if kind.rules.mode(self.config) is not Mode.FIX or self.config.excludes(namespace_of(asked.old)):
            return
        try:
            if not (pending := stored.pending_of(asked.new)):
                return
            kind.rules.check_shape(kind.rules.join(asked.new, pending))
        except (stored.NewerFormat, Malformed):  # this release carries out no such change
            return
        # Anyone can send a review, so which claims are the workload's is taken from the cluster.
        live = await self.kube.get(Ref.to(kind.resource, asked.old))
        if live and uid_of(live) == pending.uid:
            keeper = Keeper(self.kube, self.config, kind.rules, live, version_of(live), asked.dry_run)
            await keeper.keep_for(asked.new, pending)

    def _warnings(self, kind: Kind[Any], new: Json) -> list[str]:
        is_off = lowest(kind.rules.mode(self.config), mode_of(new)) is Mode.OFF or self.config.excludes(
            namespace_of(new)
        )
        return [] if is_off else kind.warnings_on_create(new)
