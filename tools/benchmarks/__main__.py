import sys
from functools import partial
from typing import Protocol

import click

from tools.benchmarks import fleet, growth, handover, image, largest, moves, plans, products, refusals, scale, updates
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import MISSED, timed
from unstuck.errors import UnstuckError

PARTS = ("updates", "refusals", "growth", "handover", "tenth", "scale", "one-namespace", "plan", "fleet")


class Part(Protocol):
    def run(self) -> None: ...
    def compare(self, comparison: Comparison) -> None: ...


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice((*PARTS, "largest", "image", "moves")))
@click.option("--churn", default=600, show_default=True, help="Seconds of pod changes in the part `scale`.")
@click.option("--beside", metavar="REV", help="Compare with this git revision, instead of with the targets.")
@click.option(
    "--load",
    "loads",
    multiple=True,
    type=moves.known_load,
    default=moves.LOADS,
    metavar="NAME",
    help=f"Run only this load of the part `moves`: {', '.join(moves.LOADS)}, or one at another scale. Repeatable.",
)
@click.option("--rounds", type=click.IntRange(1), help="Of a database's load. By default 3, and 2 above the scale 130.")
@click.option(
    "--fraction",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Of the size of the other loads of `moves`, for a quick trial. The targets are meant for 1.",
)
def main(
    parts: tuple[str, ...], churn: int, beside: str | None, loads: tuple[str, ...], rounds: int | None, fraction: float
) -> None:
    """Run these parts, or all but `largest`, which needs 14 GiB of memory, and `image` and `moves`, which need root.

    Exits with 1 if a target is missed, or with --beside if a figure is worse.
    """
    benchmarks: dict[str, Part] = {
        "updates": updates,
        "refusals": refusals,
        "growth": growth,
        "handover": handover,
        "plan": plans,
        "fleet": fleet,
        "largest": largest,
        "image": image,
        "moves": moves.Moves(loads, rounds, fraction),
        "tenth": scale.Scale(claims=1_000, namespaces=10, churn_seconds=15 if beside else 30),
        "scale": scale.Scale(claims=10_000, namespaces=100, churn_seconds=churn, extras=True),
        "one-namespace": scale.Scale(claims=10_000, namespaces=1, churn_seconds=15 if beside else 30),
    }
    chosen = {part: benchmarks[part] for part in parts or PARTS}
    try:
        sys.exit(bool(_compare(chosen, beside) if beside else _run(chosen)))
    except UnstuckError as error:
        raise click.ClickException(str(error)) from None


def _run(parts: dict[str, Part]) -> list[str]:
    for name, part in parts.items():
        print(f"\n{name}", flush=True)
        part.run()
    print(f"\nMissed: {'; '.join(MISSED)}" if MISSED else "\nEvery target holds.")
    return MISSED


def _compare(parts: dict[str, Part], revision: str) -> list[str]:
    worse = []
    with products.earlier_and_today(revision) as both:
        for name, part in parts.items():
            print(f"\n{name}", flush=True)
            comparison = Comparison(*both)
            seconds = timed(partial(part.compare, comparison))
            print(f"{comparison.table()}\n  This part took {seconds:.0f} s.", flush=True)
            worse += [f"{name}: {what}" for what in comparison.worse()]
    print("\n  ".join(["\nWorse by more than the spread:", *worse]) if worse else "\nNo figure is worse.")
    return worse


main()
