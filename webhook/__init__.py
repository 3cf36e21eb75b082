"""The admission server. Internal."""
