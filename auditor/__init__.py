"""The auditor: leader election, the watches, and the loop that runs the checks and the changes."""
