"""Stage 2: a graph becomes a program of instructions on vectors."""
