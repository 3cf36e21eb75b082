"""Looking at files, on either volume. Paths are bytes throughout, since a file's name need not be text.

A path within a volume begins with a slash, and that of its root is empty.
"""
