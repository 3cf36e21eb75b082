"""Argo CD and Flux, as far as their requests go. These are what their real controllers were seen to send."""

import json

from tests.support.random_run.appliers import Rejected, server_side
from unstuck.changes.kinds import KINDS
from unstuck.kube.client import Query, unless
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import annotations_of, is_deleting, labels_of, name_of, owners_of, union
from unstuck.kube.resources import CLAIM, POD, REPLICA_SET, REVISION, STATEFUL_SET
from unstuck.kube.statefulset import templates_by_name


class GitOps:
    """`sync` makes the cluster follow a manifest, and gives whether that took a write. It raises `Rejected`."""

    def __init__(self, space):
        self.space = space

    def live(self, manifest):
        return self.space.api.get(KINDS[manifest["kind"]].resource, self.space.name, name_of(manifest))

    def apply(self, manifest, **params):
        return server_side(self.space, manifest, fieldManager=self.MANAGER, force="true", **params)

    def differs_in_a_dry_run(self, manifest):
        live = self.live(manifest)
        return not live or _compared(self.apply(manifest, dryRun="All")) != _compared(live)


def _compared(obj):
    return labels_of(obj), annotations_of(obj), obj["spec"]


class ArgoCd(GitOps):
    MANAGER = "argocd-controller"

    def __init__(self, space, *, server_side_apply):
        super().__init__(space)
        self.server_side_apply = server_side_apply

    def sync(self, manifest):
        tracked = f"clusters:apps/{manifest['kind']}:{self.space.name}/{name_of(manifest)}"
        manifest = union(manifest, {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": tracked}}})
        if self.server_side_apply:
            return self.differs_in_a_dry_run(manifest) and bool(self.apply(manifest))
        if not self._differs_three_ways(manifest):
            return False
        done = self.space.apply(manifest, f"--field-manager={self.MANAGER}", check=False)
        if done.returncode:
            raise Rejected(done.stderr)
        return True

    def _differs_three_ways(self, manifest):
        """Whether the live object lacks something of the manifest, or has something that only the last one had."""
        live = self.live(manifest)
        last = json.loads(annotations_of(live).get("kubectl.kubernetes.io/last-applied-configuration", "{}"))
        last.get("metadata", {}).pop("namespace", None)
        return _differs(live, last, manifest)


def _differs(live, last, wanted):
    if isinstance(wanted, dict) and isinstance(live, dict):
        last = last or {}
        dropped = any(key in live for key in last.keys() - wanted.keys())
        return dropped or any(_differs(live.get(key), last.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        return any(_differs(one, None, other) for one, other in zip(live, wanted, strict=True))
    return live != wanted


class Kustomization(GitOps):
    MANAGER = "kustomize-controller"

    def sync(self, manifest):
        manifest = union(manifest, {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}})
        differs = self.differs_in_a_dry_run(manifest)
        return (self._take_over_from_kubectl(manifest) or differs) and bool(self.apply(manifest))

    def _take_over_from_kubectl(self, manifest):
        entries = entries_of(self.live(manifest))
        if not (taken := [one for one in entries if one["manager"].startswith("kubectl")]):
            return False
        kept = [one for one in entries if one not in taken]
        ours = next(one for one in kept if one["manager"] == self.MANAGER)
        for entry in taken:
            ours["fieldsV1"] = union(ours["fieldsV1"], entry["fieldsV1"])
        resource = KINDS[manifest["kind"]].resource
        self.space.api.patch(resource, self.space.name, name_of(manifest), {"metadata": {"managedFields": kept}})
        return True


TRACKED = {"app.kubernetes.io/instance": "shop"}


def tracked(manifest):
    labels = {"labels": TRACKED}
    return union(
        manifest, {"metadata": labels, "spec": {"selector": {"matchLabels": TRACKED}, "template": {"metadata": labels}}}
    )


def prunable(space, *, heeding_marks=True):
    """What Argo CD would delete now if it tracks by label: all with its label that has no owner and is not in git.

    It takes a StatefulSet that exists for the owner of each claim that is named after one of its templates.
    """
    api, label = space.api, ",".join(map("=".join, TRACKED.items()))
    found = [
        (kind, name_of(one))
        for kind in (CLAIM, POD, REVISION, REPLICA_SET)
        for one in api.call(api.kube.select(Query(kind, space.name, label, metadata_only=True)))
        if not (owners_of(one) or is_deleting(one))
        if not is_marked(one) or (kind is CLAIM and not heeding_marks)
    ]
    sets = api.select(STATEFUL_SET, space.name) if found else ()
    owned = {f"{template}-{name_of(live)}" for live in sets for template in templates_by_name(live)}
    return [(kind, name) for kind, name in found if not (kind is CLAIM and name.rpartition("-")[0] in owned)]


def is_marked(one):
    return "Prune=false" in annotations_of(one).get("argocd.argoproj.io/sync-options", "").split(",")


def prune(space, found):
    """By name, as every deployer does."""
    for kind, name in found:
        with unless(404):
            space.api.delete(kind, space.name, name)


TOOLS = {
    "argo-cd": lambda space: ArgoCd(space, server_side_apply=False),
    "argo-cd-server-side": lambda space: ArgoCd(space, server_side_apply=True),
    "flux": Kustomization,
}
