"""The parts of the seeded random run in `tests/changes/test_random_run.py`."""
