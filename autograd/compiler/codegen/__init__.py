"""Stage 4: write a plan as LLVM assembly."""
