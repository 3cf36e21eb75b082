"""Random manifests, and the acceptances that the docs ask for between two of them.

The rules are written out again here, and not taken from `decide`, so that the run can disagree with the product.
"""

from dataclasses import dataclass, field, fields, replace

from tests.support.git_ops import tracked
from tests.support.moves import signing
from tests.support.sets import claim
from unstuck.formats import annotations
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import labels_of, quantity
from unstuck.kube.statefulset import templates_by_name

EXTRA_CLAIMS = ("wal", "logs")


@dataclass(frozen=True)
class Manifest:
    name: str
    policy: str
    when_deleted: str
    replicas: int | None  # None if the set is scaled through its subresource, as an autoscaler does
    by_argo: bool = False
    claims: dict = field(default_factory=lambda: {"data": (1, 0)})  # by name, the size in Gi and a label's value
    track: str = ""  # a second label in the selector
    service: str = "db"
    image: int = 1
    env: dict = field(default_factory=dict)

    def build(self, accept=()):
        claims = (claim(name, f"{size}Gi", {"tier": f"t{tier}"}) for name, (size, tier) in self.claims.items())
        built = signing(
            *claims,
            name=self.name,
            labels={"app": self.name} | ({"track": self.track} if self.track else {}),
            image=f"db:{self.image}",
            env=self.env,
            annotations={annotations.ACCEPT: ",".join(sorted(accept))} if accept else None,
            replicas=self.replicas,
            serviceName=self.service,
            podManagementPolicy=self.policy,
            persistentVolumeClaimRetentionPolicy={"whenDeleted": self.when_deleted, "whenScaled": "Retain"},
        )
        if self.replicas is None:
            del built["spec"]["replicas"]
        return tracked(built) if self.by_argo else built

    @property
    def immutable(self):
        return ImmutableFields.of(self.build())

    @property
    def pod(self):
        """Pods have a reason to restart only if this changes."""
        return self.image, self.env, self.track, self.service, list(self.claims)

    def changes_from(self, other):
        values = ((one.name, getattr(other, one.name), getattr(self, one.name)) for one in fields(self))
        return ", ".join(f"{name} {old!r} -> {new!r}" for name, old, new in values if old != new) or "no change"


@dataclass(frozen=True)
class ImmutableFields:
    selector: dict
    service: str
    policy: str
    sizes: dict  # by claim template
    labels: dict

    @classmethod
    def of(cls, statefulset):
        spec, templates = statefulset["spec"], templates_by_name(statefulset)
        sizes = {name: quantity(requested_size(one)) for name, one in templates.items()}
        labels = {name: labels_of(one) for name, one in templates.items()}
        return cls(spec["selector"], spec["serviceName"], spec["podManagementPolicy"], sizes, labels)

    def needs(self, wanted):
        """The least that the change needs. A growth needs `new-claims-only` too while a claim is not bound."""
        needed = set()
        if (self.selector, self.service) != (wanted.selector, wanted.service) or wanted.sizes.keys() - self.sizes:
            needed.add(Accept.RESTART_PODS)
        if self.sizes.keys() - wanted.sizes:
            needed.add(Accept.LEAVE_DATA)
        if any(size < self.sizes.get(name, 0) for name, size in wanted.sizes.items()):
            needed.add(Accept.NEW_CLAIMS_ONLY)
        return needed


def not_covered(needed, accepted):
    return needed - set(accepted) - ({Accept.RESTART_PODS} if Accept.LEAVE_DATA in accepted else set())


def _another(dice, current, *values):
    return dice.choice([value for value in values if value != current])


def grow(dice, old):
    name, (size, tier) = dice.choice(list(old.claims.items()))
    return replace(old, claims=old.claims | {name: (size + 1, tier)})


def label_claim(dice, old):
    name, (size, tier) = dice.choice(list(old.claims.items()))
    return replace(old, claims=old.claims | {name: (size, tier + 1)})


def switch_policy(dice, old):
    return replace(old, policy=_another(dice, old.policy, "OrderedReady", "Parallel"))


def switch_retention(dice, old):
    return replace(old, when_deleted=_another(dice, old.when_deleted, "Delete", "Retain"))


def rename_service(dice, old):
    return replace(old, service=_another(dice, old.service, "db", "db-headless", "db-peers"))


def change_selector(dice, old):
    return replace(old, track=_another(dice, old.track, "", "a", "b"))


def bump_image(_dice, old):
    return replace(old, image=old.image + 1)


def add_or_remove_env(dice, old):
    return replace(old, env=_toggled(old.env, dice.choice("ABC"), "1"))


def add_or_drop_claim(dice, old):
    return replace(old, claims=_toggled(old.claims, dice.choice(EXTRA_CLAIMS), (1, 0)))


def add_claim(dice, old):
    """Changes nothing if the set has every claim already."""
    missing = [name for name in EXTRA_CLAIMS if name not in old.claims]
    return replace(old, claims=old.claims | {dice.choice(missing): (1, 0)}) if missing else old


def _toggled(entries, key, value):
    return {name: kept for name, kept in entries.items() if name != key} if key in entries else entries | {key: value}


# By weight. None of these changes the pod template.
AROUND_THE_PODS = {grow: 4, label_claim: 3, switch_policy: 2, switch_retention: 2, rename_service: 1}
EVERY_EDIT = AROUND_THE_PODS | {change_selector: 2, bump_image: 2, add_or_remove_env: 2, add_or_drop_claim: 3}
