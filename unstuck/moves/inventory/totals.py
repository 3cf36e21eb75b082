"""Adding an inventory up."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from unstuck.moves.inventory.taking import Inventory


class Sum(Struct):
    count: int
    bytes: int

    @classmethod
    def of(cls, sizes: Iterable[int]) -> "Sum":
        listed = list(sizes)
        return cls(len(listed), sum(listed))


class ClassTotals(Struct, rename="camel"):
    claims: Sum
    changing: Sum  # those of them of which a change is under way
    staging: Sum
    set_aside: Sum | None  # None if volumes may not be listed


def overall(inventory: Inventory) -> ClassTotals:
    return ClassTotals(
        Sum.of(one.size for one in inventory.claims),
        Sum.of(one.size for one in inventory.claims if one.move),
        Sum.of(size for _, size in inventory.staging),
        None if inventory.set_aside is None else Sum.of(one.volume.size for one in inventory.set_aside),
    )


def by_class(inventory: Inventory) -> dict[str, ClassTotals]:
    sees_volumes = inventory.set_aside is not None
    parts: defaultdict[str, Inventory] = defaultdict(lambda: Inventory(set_aside=[] if sees_volumes else None))
    for claim in inventory.claims:
        parts[claim.storage_class].claims.append(claim)
    for storage_class, size in inventory.staging:
        parts[storage_class].staging.append((storage_class, size))
    for row in inventory.set_aside or ():
        part = parts[row.volume.storage_class]
        part.set_aside = part.set_aside or []
        part.set_aside.append(row)
    return {name: overall(parts[name]) for name in sorted(parts)}
