"""The arithmetic of ranges, beside that of sets."""

from hypothesis import given, settings
from hypothesis import strategies as st

from unstuck_mover.files import layout

RANGES = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30))).map(sorted)


def covered(ranges):
    return [one for start, end in ranges for one in range(start, end)]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(RANGES, RANGES)
def test_ranges_join_and_subtract_as_sets_do(some, others):
    joined = list(layout.joined(some))
    assert covered(joined) == sorted(set(covered(some)))
    assert covered(layout.without(joined, layout.joined(others))) == sorted(set(covered(some)) - set(covered(others)))
