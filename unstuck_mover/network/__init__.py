"""The connection between a reader and a writer that have a pod each. The writer dials, and the reader listens.

It is TLS 1.3, and each end trusts one certificate: that of its peer. The reader sends a beat every second in which it
has nothing else to send, however long its disk takes. So the writer can take silence for a break, also behind a proxy
that would answer TCP's own probes.
"""
