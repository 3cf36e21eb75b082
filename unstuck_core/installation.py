"""Where kube-unstuck is installed, and what its own objects are called."""

from dataclasses import dataclass

from unstuck_core.kube.resources import LEASE, SECRET, Ref
from unstuck_core.objects import Json, dig, parse_time, text_at

DEFAULT_NAME = "kube-unstuck"


@dataclass(frozen=True)
class Installation:
    namespace: str = DEFAULT_NAME
    name: str = DEFAULT_NAME

    @property
    def lease(self) -> Ref:
        return Ref(LEASE, self.namespace, self.name)

    @property
    def ca_secret(self) -> Ref:
        return Ref(SECRET, self.namespace, f"{self.name}-ca")


def is_held(lease: Json | None, now: float) -> bool:
    return bool(text_at(lease, "spec", "holderIdentity")) and _is_fresh(lease, now)


def is_changing_hands(lease: Json | None, now: float) -> bool:
    return not text_at(lease, "spec", "holderIdentity") and _is_fresh(lease, now)


def _is_fresh(lease: Json | None, now: float) -> bool:
    renewed = parse_time(dig(lease, "spec", "renewTime")) or 0
    seconds: int = dig(lease, "spec", "leaseDurationSeconds") or 0
    return now < renewed + seconds
