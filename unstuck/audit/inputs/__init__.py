"""The inputs that more than one part of the auditor reads, each cut down to the fields that are used."""
