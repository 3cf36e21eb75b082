"""The command line, the demo and the test cluster. Internal."""
