"""`unstuck plan`: reading manifests, and saying what an apply of them would do."""
