"""For scenarios that are too long to run on every kernel each time."""

from tests.support import SOAK
from tests.support.guest import each_kernel


def each_kernel_in_soak(case):
    """Outermost class decorator: `each_kernel` with --soak, and otherwise the first kernel alone."""
    return each_kernel(case) if SOAK else case
