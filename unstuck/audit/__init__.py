"""Finding stuck states and fixing them: what the checks read, what they return, and the executor of their fixes."""
