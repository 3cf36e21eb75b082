"""Giving a claim another volume, with its data.

A caller says which claims are due. Those that one holder mounts make up one turn: a copier fills their new volumes
while the holder runs, the holder is stopped, the last changes follow, and the volumes are exchanged under the same
names. The old ones are set aside.
"""
