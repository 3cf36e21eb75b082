"""Kubernetes as it is: the one client of its API, and what its objects mean."""
