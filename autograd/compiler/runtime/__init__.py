"""Stage 5: load machine code, and call it."""
