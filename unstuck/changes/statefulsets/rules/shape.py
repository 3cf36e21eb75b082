"""Checking that what arrived as a StatefulSet has the shape that the rules rely on."""

from typing import Annotated, Any

from msgspec import Meta

from unstuck.kube.objects import quantity
from unstuck.kube.shapes import Malformed, MetaShape, PodTemplateShape, SelectorShape, Shape, converted
from unstuck.text import quoted

_Amounts = dict[str, str | int | float] | None
_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)] | None


class _Resources(Shape):
    requests: _Amounts = None
    limits: _Amounts = None


class _ClaimSpec(Shape):
    access_modes: list[str] | None = None
    resources: _Resources | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None


class _Claim(Shape):
    metadata: MetaShape
    spec: _ClaimSpec | None = None


class _Rolling(Shape):
    partition: int | None = None
    max_unavailable: int | str | None = None


class _Strategy(Shape):
    type: str | None = None
    rolling_update: _Rolling | None = None


class _Ordinals(Shape):
    start: _Count = None


class _Spec(Shape):
    replicas: _Count = None
    ordinals: _Ordinals | None = None
    selector: SelectorShape | None = None
    template: PodTemplateShape | None = None
    service_name: str | None = None
    pod_management_policy: str | None = None
    revision_history_limit: int | None = None
    update_strategy: _Strategy | None = None
    volume_claim_templates: list[_Claim] | None = None


class _StatefulSet(Shape):
    metadata: MetaShape
    spec: _Spec


def check(statefulset: Any) -> None:
    """Raises Malformed."""
    shaped = converted(statefulset, _StatefulSet)
    for index, claim in enumerate(shaped.spec.volume_claim_templates or ()):
        resources = claim.spec and claim.spec.resources
        for side, amounts in (("requests", resources.requests), ("limits", resources.limits)) if resources else ():
            for name, amount in amounts.items() if amounts else ():
                try:
                    quantity(amount)
                except ValueError:
                    path = ("spec", "volumeClaimTemplates", index, "spec", "resources", side, name)
                    raise Malformed(path, f"must be a quantity such as 10Gi, not {quoted(str(amount))}") from None
