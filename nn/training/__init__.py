"""`fit`, and the parts of a training run."""
