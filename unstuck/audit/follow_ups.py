"""Reading what a finding's evidence still lacks, at the moment when it is reported.

Events are not watched. The API server keeps no cache of them and sends no bookmarks, so a quiet watch would expire at
each compaction of etcd, and the auditor would have to list them again. What is left in a namespace can be of any kind.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from unstuck.audit.findings import Finding, LookCloser, NameObjects, QuoteWarning
from unstuck.audit.reader import problem_of
from unstuck.errors import UnstuckError
from unstuck.kube.client import FIELD_MANAGER, Kube, KubeError, Query
from unstuck.kube.objects import Json, last_seen, name_of, text_at
from unstuck.kube.resources import EVENT, Resource
from unstuck.text import quoted, some_of


class Unread(UnstuckError):
    """A closer look has failed."""

    def __init__(self, query: Query, error: KubeError) -> None:
        super().__init__(f"{query.resource.full_name}: {problem_of(error, query, 'list')}")
        self.forbidden = (query.resource,) if error.status == 403 else ()


async def looked_at(kube: Kube, finding: Finding) -> list[Finding]:
    """What a closer look makes of the finding, if it asks for one. Raises `Unread`."""
    if not isinstance(closer := finding.follow_up, LookCloser):
        return [finding]

    async def read(
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        cut: Callable[[Json], Any] = dict,
    ) -> list[Any]:
        query = Query(resource, namespace, labels, fields, may_lag=fields.startswith("spec.nodeName="))
        found: list[Any] = []
        try:
            async for page in kube.pages(query):
                if page.is_first:
                    found.clear()
                found += filter(None, map(cut, page.objects()))
        except KubeError as error:
            raise Unread(query, error) from None
        return found

    finding = replace(finding, follow_up=None)
    try:
        return list(await closer.look(read, finding))
    except Unread:
        if closer.required:
            raise
        return [finding]


async def with_warnings(kube: Kube, findings: list[Finding]) -> tuple[list[Finding], list[KubeError]]:
    """Leaves out the findings that need a Warning Event and have none. Also returns the requests that failed."""
    asking: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
    for one in findings:
        if isinstance(one.follow_up, QuoteWarning):
            asking[one.target.namespace, one.target.resource.kind].append(one)
    said, errors = {}, []
    for (namespace, kind), group in asking.items():
        fields = f"type=Warning,source!={FIELD_MANAGER},involvedObject.kind={kind}"
        fields += f",involvedObject.name={group[0].target.name}" if len(group) == 1 else ""
        try:
            events = sorted(await kube.select(Query(EVENT, namespace, fields=fields)), key=last_seen)
        except KubeError as error:
            errors.append(error)
            continue
        by_name = {one.target.name: one.target for one in group}
        for event in events:
            target = by_name.get(text_at(event, "involvedObject", "name"))
            # An Event can outlive its object, and another can take that name.
            if target and text_at(event, "involvedObject", "uid") in ("", target.uid):
                said[target] = f"; its last warning is {text_at(event, 'reason')}: {quoted(text_at(event, 'message'))}"
    kept = (one for one in findings if one.target in said or not one.needs_warning)
    return [replace(one, evidence=one.evidence + said.get(one.target, "")) for one in kept], errors


async def with_names(kube: Kube, finding: Finding) -> Finding:
    """The evidence already says which resources are left, so those that cannot be listed are passed over."""
    names: list[str] = []
    for full_name in finding.follow_up.resources if isinstance(finding.follow_up, NameObjects) else ():
        plural, _, group = full_name.partition(".")
        try:
            served = await kube.request("GET", f"/apis/{group}") if group else {}
            resource = Resource(text_at(served, "preferredVersion", "groupVersion") or "v1", "", plural)
            left = await kube.select(Query(resource, finding.target.name, metadata_only=True))
        except KubeError:
            continue
        names += [f"{full_name}/{name_of(one)}" for one in left]
    return replace(finding, evidence=f"{finding.evidence}; left are {some_of(names)}") if names else finding
