"""A release's tag must name the version that the wheel, the chart and the default image all carry."""

import tomllib

import click
import yaml

from tools.generate.files import ROOT
from unstuck.config.model import MoverSettings
from unstuck.text import quoted


def declared() -> dict[str, str]:
    """Each version, by where it is written."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    chart = yaml.safe_load((ROOT / "charts" / "kube-unstuck" / "Chart.yaml").read_text())
    return {
        "version in pyproject.toml": project["version"],
        "version in Chart.yaml": chart["version"],
        "appVersion in Chart.yaml": chart["appVersion"],
        "the tag of the mover's default image": MoverSettings().image.rpartition(":")[2],
    }


@click.command()
@click.argument("tag")
def check(tag: str) -> None:
    """Fail unless TAG is a `v` and the project's version."""
    if others := [f"{place} is {version}" for place, version in declared().items() if tag != f"v{version}"]:
        raise click.ClickException(
            f"the tag must be a v and the version. It is {quoted(tag)}, but {', '.join(others)}."
        )


if __name__ == "__main__":
    check()
