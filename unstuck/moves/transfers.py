"""Which claims need a new volume. That is always read from the claims themselves, so a move can begin at any point."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from unstuck.changes.deciding.decision import Misfit
from unstuck.changes.statefulsets.journal import SetRun, Work
from unstuck.kube.claims import (
    ONE_POD,
    Claim,
    StorageClasses,
    access_modes,
    class_of,
    is_scaled_away,
    origin_of,
    requested_size,
    volume_of,
)
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import Json, digest, is_deleting, name_of, namespace_of, quantity
from unstuck.kube.resources import CLAIM, STORAGE_CLASS
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves import marks
from unstuck.moves import sources as move_sources


@dataclass(frozen=True)
class Transfer:
    """One claim whose files are to be copied."""

    claim: Json
    template: Json
    staging: str  # the name of the claim that has the new volume until then

    @property
    def name(self) -> str:
        return name_of(self.claim)

    @property
    def is_exclusive(self) -> bool:
        """Whether no mover can mount it while its replica runs."""
        return ONE_POD in access_modes(self.claim)


def misfits(claim: Json, template: Json, classes: StorageClasses) -> Iterator[Misfit]:
    has, size = Claim.of(claim), quantity(requested_size(template))
    wanted_class = classes.default if class_of(template) is None else class_of(template)
    if (has.storage_class or "") != (wanted_class or ""):
        yield Misfit.CLASS
    if access_modes(claim) != access_modes(template):
        yield Misfit.MODES
    if quantity(requested_size(claim)) > size:  # a provisioner may round its capacity up
        yield Misfit.LARGER
    if has.size < size and has.storage_class not in classes.expanding:
        yield Misfit.SMALLER


def due(
    wanted: Json,
    work: Work,
    claims: Sequence[Json],
    classes: StorageClasses,
    mark: str,
    *,
    renamed: bool,
    plain: Mapping[str, Json] = MappingProxyType({}),
) -> dict[str, list[Transfer]]:
    """By replica, from the lowest up. Until the claims have been `renamed`, those with the old names count."""
    templates, by_name = templates_by_name(wanted), {name_of(claim): claim for claim in claims}
    sources = {}
    for name, todo in work.claims.items():
        if (to := todo.renamed_from.get("to", "")) in plain:  # whose spec stands in for a template
            templates[name] = {"metadata": {"name": name}, "spec": plain[to]["spec"]}
        if todo.copies_for and name in templates:
            now = {"claim": to} if to else {"template": name}
            sources[name] = now if renamed or not todo.renamed_from else todo.renamed_from
    found = defaultdict(list)
    for listed, name, replica in move_sources.pairs(wanted, sources, claims):
        claim, template = by_name.get(origin_of(listed), listed), templates[name]
        lasts = Claim.of(claim).bound and not is_deleting(claim) and not is_scaled_away(claim)
        if lasts and set(misfits(claim, template, classes)) & set(work.claims[name].copies_for):
            shape = class_of(template), sorted(access_modes(template)), quantity(requested_size(template))
            key = digest([mark, volume_of(claim), *map(str, shape)])
            found[replica].append(Transfer(claim, template, f"{f'{name}-{replica}'[:240]}-{key[:6]}-new"))
    return dict(sorted(found.items(), key=lambda pair: (len(pair[0]), pair[0])))


async def storage_in(kube: Kube, live: Json) -> tuple[list[Json], StorageClasses]:
    return await kube.select(Query(CLAIM, namespace_of(live))), StorageClasses.of(
        await kube.select(Query(STORAGE_CLASS))
    )


async def of_set(run: SetRun, wanted: Json, *, renamed: bool = True) -> dict[str, list[Transfer]]:
    found, plain = await storage_in(run.kube, wanted), marks.moving(run).plain
    return due(wanted, run.journal.work, *found, marks.mark(run), renamed=renamed, plain=plain)
