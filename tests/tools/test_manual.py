"""The manual stays short enough to read in an hour, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_THE_MANUAL = {"CHANGELOG.md", "architecture.md", "development.md", "performance.md"}


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_has_at_most_20000_words():
    words = {page.name: len(page.read_text().split()) for page in PAGES if page.name not in NOT_THE_MANUAL}
    assert sum(words.values()) <= 20_000, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert not [link for link in links if not resolves(link)]


def test_every_alert_has_the_heading_that_its_runbook_url_names():
    alerts = re.findall(r"alert: (\w+)", (ROOT / "charts/kube-unstuck/files/alerts.yaml").read_text())
    assert alerts and {alert.lower() for alert in alerts} <= anchors(ROOT / "docs" / "runbooks.md")
