"""How often the slowest stress tests repeat their step."""

import os


def repeats(in_full):
    """All in `make soak`, and otherwise a quarter."""
    return in_full if "SOAK_CYCLES" in os.environ else in_full // 4
