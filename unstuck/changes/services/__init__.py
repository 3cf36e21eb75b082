"""Giving a Service other addresses, by deleting it and creating it again."""
