"""Which workloads use a claim. Their templates say so also while no pod runs, and are far fewer than the pods."""

from collections import defaultdict
from dataclasses import dataclass, field

from unstuck.formats import annotations
from unstuck.kube.resources import CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET
from unstuck.moves.inventory import listed
from unstuck.moves.inventory.manifests import ManifestSource, source_of

WORKLOADS = (STATEFUL_SET, DEPLOYMENT, DAEMON_SET, CRON_JOB, JOB)


@dataclass(frozen=True, slots=True)
class ClaimUser:
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class Ownership:
    users: tuple[ClaimUser, ...]
    source: ManifestSource | None  # of the manifest that says what the claim is to be like
    made_by: ClaimUser | None = None  # the StatefulSet from whose template it is


@dataclass
class Users:
    changing: list[listed.Metadata] = field(default_factory=list)  # the StatefulSets that have a pending change
    _by_stem: dict[tuple[str, str], Ownership] = field(default_factory=dict)
    _by_name: defaultdict[tuple[str, str], list[ClaimUser]] = field(default_factory=lambda: defaultdict(list))

    def add(self, kind: str, workload: listed.ListedWorkload) -> None:
        meta, spec = workload.metadata, workload.spec
        if kind == JOB.kind and meta.controller and meta.controller.kind == CRON_JOB.kind:
            return
        user = ClaimUser(kind, meta.name)
        for name in dict.fromkeys(spec.plain_claims):
            self._by_name[meta.namespace, name].append(user)
        for template in spec.volume_claim_templates:
            self._by_stem[meta.namespace, f"{template.metadata.name}-{meta.name}"] = Ownership(
                (user,), source_of(meta), user
            )
        if kind == STATEFUL_SET.kind and annotations.PENDING in meta.annotations:
            self.changing.append(meta)

    def of(self, claim: listed.Metadata) -> Ownership:
        stem, _, ordinal = claim.name.rpartition("-")
        mounting = self._by_name.get((claim.namespace, claim.name), ())
        if ordinal.isdecimal() and (use := self._by_stem.get((claim.namespace, stem))):
            return Ownership((*use.users, *mounting), use.source, use.made_by) if mounting else use
        owners = (ClaimUser(one.kind, one.name) for one in claim.owner_references)
        return Ownership(tuple(mounting or owners), source_of(claim))
