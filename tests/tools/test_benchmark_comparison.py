"""`python -m benchmarks --beside`: whose code runs, and when a figure counts as worse."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tools.benchmarks.comparison import Comparison
from tools.benchmarks.products import Product
from unstuck.demo.cluster.control_plane import Cluster

EARLIER, TODAY = Product("v1", Path("earlier")), Product("today", Path("today"))


@pytest.mark.parametrize(
    ("earlier", "today", "higher_is_better", "worse"),
    [
        ([10, 11, 12], [14, 14, 15], False, True),
        ([10, 11, 12], [12, 13, 13], False, False),
        ([11, 11, 11], [12, 14, 19], False, False),
        ([14, 14, 15], [10, 11, 12], False, False),
        ([14, 14, 15], [10, 11, 12], True, True),
        ([80.1, 80.1], [80.3, 80.3], False, False),
        ([0], [1], False, True),
    ],
)
def test_a_figure_is_worse_only_beyond_the_spread_and_the_last_digit(earlier, today, higher_is_better, worse):
    comparison = Comparison(EARLIER, TODAY)
    for product, values in ((EARLIER, earlier), (TODAY, today)):
        for value in values:
            comparison.add(product, "a figure", value, 0, higher_is_better=higher_is_better)
    assert comparison.worse() == ["a figure"] * worse
    assert comparison.table().endswith("WORSE") == worse


def test_the_products_take_turns_at_going_first():
    assert list(Comparison(EARLIER, TODAY).turns(2)) == [EARLIER, TODAY, TODAY, EARLIER]


def test_a_product_runs_its_own_code_even_from_within_another_checkout(tmp_path):
    (tmp_path / "unstuck").mkdir()
    (tmp_path / "unstuck" / "__init__.py").touch()
    (tmp_path / "unstuck" / "__main__.py").write_text("print('the earlier one')")
    cluster, checkout = Cluster(tmp_path, ExitStack(), "127.0.0.1", ()), Path(__file__).parents[2]
    earlier = Product("v1", tmp_path).on(cluster).cluster
    assert earlier.run("unstuck", "--help", cwd=checkout).stdout == "the earlier one\n"
    assert "Usage: unstuck" in cluster.run("unstuck", "--help", cwd=checkout).stdout
