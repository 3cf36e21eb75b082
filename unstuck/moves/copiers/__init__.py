"""How the bytes get from the old volumes to the new ones."""
