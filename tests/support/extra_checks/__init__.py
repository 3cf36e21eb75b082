"""Small checks that exist only in the tests, to show that a check can be about a Node or about the cluster."""
