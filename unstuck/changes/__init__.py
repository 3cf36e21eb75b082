"""Changing immutable fields: deciding on an update, and the steps that carry it out."""
