"""`unstuck move`: a move with the user's own rights, and with a journal beside the set."""
