"""The lesson: `value` is the node and the backward pass, and `ops` is the table of operations."""
