"""Changing a plain claim: keeping what the cluster has filled in, making it again, or moving its data."""
