import pytest

from tests.mover.random_run import faults_of


@pytest.mark.parametrize("first", [0, 10, 20])
def test_the_copy_is_identical_whatever_is_changed_and_whenever_the_mover_is_killed(tmp_path, first):
    found = {seed: faults_of(tmp_path, seed) for seed in range(first, first + 10)}
    assert {seed: faults for seed, (_, faults) in found.items() if faults} == {}
    assert sum(names for names, _ in found.values()) > 50
