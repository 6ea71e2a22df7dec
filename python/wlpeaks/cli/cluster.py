"""The options of long runs: who does the work, and what happens to a bad map."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from wlpeaks.cli import options


def _from_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise ImportError(
            f'--{extra} needs an extra; run pip install ".[{extra}]" in the wlpeaks folder'
        ) from None


def _mpi_executor() -> Any:
    """Rank 0 gets the executor. The other ranks work for it, and get None when it is done."""
    from wlpeaks._runtime.clusters import check_mpi_world

    check_mpi_world(_from_extra("mpi4py.MPI", "mpi").COMM_WORLD.size)
    return import_module("mpi4py.futures").MPICommExecutor()


@contextmanager
def _dask_executor(address: str) -> Iterator[Any]:
    distributed = _from_extra("distributed", "dask")
    for name in ("distributed", "distributed.client"):  # Their failures get one line of ours.
        import_module("logging").getLogger(name).setLevel("CRITICAL")
    with distributed.Client(address, set_as_default=False) as client:
        # Tasks are pure, but they read files that may have changed since an earlier run.
        yield client.get_executor(pure=False)


def executor(command: options.Command) -> options.Command:
    """Add --mpi and --dask. The command gets `executor`, and runs on one rank only."""

    @functools.wraps(command)
    def wrapped(mpi: bool, dask: str | None, **values: Any) -> Any:
        if mpi and dask:
            raise click.UsageError("choose --mpi or --dask, not both")
        if not (mpi or dask):
            return command(**values, executor=None)
        with _dask_executor(dask) if dask else _mpi_executor() as pool:
            return pool and command(**values, executor=pool)

    return options.stack(
        click.option("--mpi", is_flag=True, help="Share the work among the ranks of mpiexec."),
        click.option("--dask", metavar="ADDRESS", help="Send the work to a Dask scheduler."),
    )(wrapped)


long_run = options.stack(
    options.threads,
    options.device,
    click.option(
        "--skip-unreadable", is_flag=True, help="Leave out and list the maps that cannot be read."
    ),
    options.overwrite,
)
