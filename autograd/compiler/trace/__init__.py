"""Stage 1: run a function once, and keep its graph and all that it relied on."""
