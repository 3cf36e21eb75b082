"""`unstuck move`: what it was asked, how it drives a set's move, and its two ways of choosing claims."""
