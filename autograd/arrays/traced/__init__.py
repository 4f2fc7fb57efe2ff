"""Arrays under a trace, where one NumPy call is one node whatever its size.

The rules for NumPy's functions are written in a few primitives: a function of each item, a fold, a product
and moving items about. Each has a form for whole arrays here, and the rules do not know which form they get.
"""
