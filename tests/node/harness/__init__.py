"""Builds the images, and runs a cluster of three nodes that cannot touch the machine."""
