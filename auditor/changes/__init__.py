"""Carrying out a pending StatefulSet change."""
