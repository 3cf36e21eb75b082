"""Builds the images, and runs a one-node cluster that cannot touch the machine. The tests never import it."""
