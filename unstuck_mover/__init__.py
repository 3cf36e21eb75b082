"""The mover: the program that copies a replica's files to a new volume, in a pod beside that replica.

It has no token and knows nothing of Kubernetes. `protocol.py` has all that it and its caller know of each other.
It is two processes, which share nothing but one stream: the `reader` has the old volumes, and the `writer` the new.
"""
