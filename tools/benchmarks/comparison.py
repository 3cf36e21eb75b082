"""Setting today's figures beside those of an earlier revision, and judging the differences."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from tools.benchmarks.figures import alternating
from tools.benchmarks.products import Product

_ROW = "  {:<52}{:>12}{:>12}{:>8}{:>10}{:>8}  {}"


@dataclass
class Figure:
    what: str
    digits: int
    higher_is_better: bool
    earlier: list[float] = field(default_factory=list)
    today: list[float] = field(default_factory=list)

    @property
    def spread(self) -> float:
        """How far apart two rounds of the same code have been."""
        return max(max(rounds) - min(rounds) for rounds in (self.earlier, self.today))

    @property
    def is_worse(self) -> bool:
        """A difference below the last printed digit is finer than the figure can be measured."""
        loss = (median(self.today) - median(self.earlier)) * (-1 if self.higher_is_better else 1)
        return loss > self.spread and loss >= 10**-self.digits

    def row(self) -> str:
        earlier, today, spread = median(self.earlier), median(self.today), self.spread
        before, now, apart = (f"{value:.{self.digits}f}" for value in (earlier, today, spread))
        ratio = f"{today / earlier:.2f}" if float(before) else "-"
        return _ROW.format(self.what, before, now, ratio, apart, len(self.today), "WORSE" * self.is_worse).rstrip()


@dataclass
class Comparison:
    """The figures of one part."""

    earlier: Product
    today: Product
    _figures: dict[str, Figure] = field(default_factory=dict)

    def turns(self, rounds: int) -> Iterator[Product]:
        return alternating(rounds, (self.earlier, self.today))

    def add(self, product: Product, what: str, value: float, digits: int, *, higher_is_better: bool = False) -> None:
        figure = self._figures.setdefault(what, Figure(what, digits, higher_is_better))
        (figure.today if product is self.today else figure.earlier).append(value)

    def table(self) -> str:
        head = _ROW.format("", self.earlier.name[:11], self.today.name, "ratio", "spread", "rounds", "").rstrip()
        return "\n".join([head, *(figure.row() for figure in self._figures.values())])

    def worse(self) -> list[str]:
        return [figure.what for figure in self._figures.values() if figure.is_worse]
