"""The ways in which a cluster fails, each put in one line."""

import os
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from time import monotonic

from wlpeaks._runtime import progress

_CARRY_ON = "finished work is kept, so run the same command again"
_LOST = f"the cluster was lost, or cancelled the work; {_CARRY_ON}"
_TASK_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")


def explained(error: Exception) -> Exception:
    """A task's error, or a line for it if the executor is at fault."""
    kind = type(error).__name__  # Dask has its own exceptions, and is not imported here.
    if isinstance(error, BrokenExecutor) or kind == "KilledWorker":
        return RuntimeError(f"a worker died, perhaps out of memory; {_CARRY_ON}")
    if isinstance(error, CancelledError) or kind in ("ClosedClientError", "CommClosedError"):
        return RuntimeError(_LOST)
    return error


class Watch:
    """Ends a wait for a Dask cluster that has gone or has no workers, which Dask would not."""

    def __init__(self, executor: Executor) -> None:
        is_dask = type(executor).__module__.startswith("distributed")
        self._client = getattr(executor, "_client", None) if is_dask else None
        self._empty_since: float | None = None

    def check(self) -> None:
        if (client := self._client) is None:
            return
        import dask

        try:
            if client.status != "running":
                raise ConnectionError
            is_staffed = client.nthreads() or getattr(client.cluster, "plan", None)
        except Exception:
            raise RuntimeError(_LOST) from None
        patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        if is_staffed:  # Workers that the client's own cluster has asked for may be in a queue.
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = monotonic()
            progress.note(f"Waiting up to {patience:g} s for the Dask cluster to get a worker")
        elif monotonic() - self._empty_since > patience:
            raise RuntimeError(
                "the Dask cluster has no workers; start some, or wait longer with "
                "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=1h. Finished work is kept"
            )


def check_mpi_world(size: int) -> None:
    """Where the launcher and the MPI library do not match, each task takes itself for the only one."""
    started = next((int(os.environ[name]) for name in _TASK_COUNTS if name in os.environ), 1)
    if size == 1 < started:
        raise RuntimeError(
            f"the job has {started} tasks, but this one is alone in MPI; start it with the mpiexec "
            "of mpi4py's own MPI, or with srun --mpi=pmix or pmi2 (see srun --mpi=list)"
        )
