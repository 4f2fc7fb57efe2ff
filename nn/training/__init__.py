"""`fit`, and the parts of a training run.

A `TrainingRun` takes batches from a `Schedule`, and has `EagerEngine` or `CompiledEngine` advance a
`TrainingState` by them. The compiled one traces the `Objective` and the optimiser's rule, writes a
`program`, and runs it as a `Descent`.
"""
