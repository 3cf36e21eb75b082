"""Where kube-unstuck is installed, and what its own objects are called."""

from dataclasses import dataclass

from unstuck.kube.managed_fields import entries_of, runs_hooks
from unstuck.kube.objects import Json, created_at, dig, labels_of, parse_time, text_at
from unstuck.kube.resources import LEASE, SECRET, Ref

DEFAULT_NAME = "kube-unstuck"
WIND_DOWN_LABEL = "kube-unstuck.io/wind-down"
_WIND_DOWN_SECONDS = 10 * 60  # after which the uninstall or the upgrade must have been given up


@dataclass(frozen=True)
class Installation:
    namespace: str = DEFAULT_NAME
    name: str = DEFAULT_NAME

    @property
    def lease(self) -> Ref:
        return Ref(LEASE, self.namespace, self.name)

    @property
    def wind_down(self) -> Ref:
        """A Helm hook creates it before the auditor is uninstalled, or loses rights."""
        return Ref(SECRET, self.namespace, f"{self.name}-wind-down")

    @property
    def ca_secret(self) -> Ref:
        return Ref(SECRET, self.namespace, f"{self.name}-ca")


def is_winding_down(signal: Json | None, now: float) -> bool:
    """Whoever pipes `helm template` into kubectl creates the hooks too, and means nothing by that."""
    if not signal or WIND_DOWN_LABEL not in labels_of(signal):
        return False
    by_a_hook = any(runs_hooks(str(entry.get("manager"))) for entry in entries_of(signal))
    return by_a_hook and now < created_at(signal) + _WIND_DOWN_SECONDS


def is_held(lease: Json | None, now: float) -> bool:
    return bool(text_at(lease, "spec", "holderIdentity")) and _is_fresh(lease, now)


def is_changing_hands(lease: Json | None, now: float) -> bool:
    return not text_at(lease, "spec", "holderIdentity") and _is_fresh(lease, now)


def _is_fresh(lease: Json | None, now: float) -> bool:
    renewed = parse_time(dig(lease, "spec", "renewTime")) or 0
    seconds: int = dig(lease, "spec", "leaseDurationSeconds") or 0
    return now < renewed + seconds
