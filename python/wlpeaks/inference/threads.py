"""On small matrices, the threads of BLAS cost more than they save."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own.

    return ThreadpoolController().select(user_api="blas")


@cache
def _usual_threads() -> int:
    return int(max((library["num_threads"] for library in _libraries().info()), default=1))


@contextmanager
def blas_threads(count: int | None) -> Iterator[None]:
    """So many, or with None as many as the process had at first."""
    usual = _usual_threads()
    with _libraries().limit(limits=count or usual):
        yield
