import sys

import click

from benchmarks import growth, handover, refusals, scale, updates
from benchmarks.figures import MISSED
from unstuck_core.errors import UnstuckError

PARTS = ("updates", "refusals", "growth", "handover", "tenth", "scale", "one-namespace")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--churn", default=600, show_default=True, help="Seconds of pod changes in the part `scale`.")
def main(parts: tuple[str, ...], churn: int) -> None:
    """Run these parts, or all. Exits with 1 if a target is missed."""
    runs = {
        "updates": updates.run,
        "refusals": refusals.run,
        "growth": growth.run,
        "handover": handover.run,
        "tenth": lambda: scale.run(claims=1_000, namespaces=10, churn_seconds=30),
        "scale": lambda: scale.run(claims=10_000, namespaces=100, churn_seconds=churn, extras=True),
        "one-namespace": lambda: scale.run(claims=10_000, namespaces=1, churn_seconds=30),
    }
    for part in parts or PARTS:
        print(f"\n{part}", flush=True)
        try:
            runs[part]()
        except UnstuckError as error:
            raise click.ClickException(str(error)) from None
    print(f"\nMissed: {'; '.join(MISSED)}" if MISSED else "\nEvery target holds.")
    sys.exit(bool(MISSED))


main()
