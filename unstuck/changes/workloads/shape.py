"""Checking that what arrived as a Deployment or a DaemonSet has the shape that the rules rely on."""

from typing import Any

from unstuck.kube.shapes import MetaShape, PodTemplateShape, SelectorShape, Shape, converted


class _WorkloadSpec(Shape):
    selector: SelectorShape | None = None
    template: PodTemplateShape | None = None


class _Workload(Shape):
    metadata: MetaShape
    spec: _WorkloadSpec


def check(workload: Any) -> None:
    """Raises Malformed."""
    converted(workload, _Workload)
