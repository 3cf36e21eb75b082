"""The end that has the new volume. It leads: `rounds.py` asks the reader for what it lacks."""
