"""The mover: the program that copies a replica's files to a new volume.

It has no token and knows nothing of Kubernetes. `protocol.py` has all that it and its caller know of each other.
It is two processes, which share nothing but one `link`: the `reader` has the old volumes, and the `writer` the new.
They are parent and child in a pod beside the replica, or each has a pod on its own node, with the `network` between.
"""
