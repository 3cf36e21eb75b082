"""The rules for StatefulSet changes."""
