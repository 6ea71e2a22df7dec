"""The process's allocator."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """Stop glibc from giving a batch's arrays back to the system, and faulting them in again.

    That is a third of the time on small maps. It keeps twice the largest block that it has freed, up
    to 64 MB (M_MMAP_THRESHOLD in mallopt(3)), and this block is never touched.
    """
    np.empty(2**25 - 2**16, np.uint8)
