"""The resource `Change`: a record of who asked for what, and of what became of it.

It is no input. Nothing here is ever read to decide what is done to a cluster, so anybody may be allowed to edit one.
"""
