"""The part of SciPy that would turn Values into floats, under SciPy's own names and arguments.

Only the import changes: `from autograd.scipy import stats`. Each function takes plain numbers too.
"""
