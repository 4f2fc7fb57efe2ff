"""Stage 3: join instructions into loops, and give every result a place in memory."""
