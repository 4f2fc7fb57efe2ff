"""How many random cases a test runs. GRADLET_STRESS=25 runs 25 times as many."""

import os

STRESS = int(os.environ.get("GRADLET_STRESS", 1))


def seeds(count):
    return range(count * STRESS)
