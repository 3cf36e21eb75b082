"""Generators and benchmarks. They are not in the wheel."""
