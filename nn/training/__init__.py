"""`fit`, and the parts of a training run.

A `Run` takes batches from a `Schedule`, and has an engine, `Eager` or `Compiled`, advance a `State` by them.
`Compiled` traces the `Objective` and the optimiser's rule, writes a `program`, and runs it as a `Descent`.
"""
