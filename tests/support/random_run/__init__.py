"""The parts of the seeded random run in `tests/cluster/test_random_run.py`."""
