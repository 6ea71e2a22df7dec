"""How a long job is run: by whom, on what, and where its finished work is kept."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from wlpeaks import _native
from wlpeaks._runtime import workers
from wlpeaks._runtime.journal import Journal, keeping
from wlpeaks._runtime.outputs import check_output
from wlpeaks._types import Array, PathLike

Task = TypeVar("Task")
Result = TypeVar("Result")

_MEMORY_FOR_MAPS = 300e6
_THREADS_FOR_A_GPU = 16  # Each has a batch there, and so many can fill its link to the host.
_IN_FLIGHT = 4096  # An executor does not say how many workers it has. Most tasks are small.
_IN_FLIGHT_WITH_MAPS = 32
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID", "LOCAL_RANK")


def _on_a_worker(
    function: Callable[[Task, _native.Where], Result], threads: int, device: str | None, task: Task
) -> Result:
    """The workers of one node take its GPUs in turn."""
    if device == "cuda" and (gpus := _native.usable_gpus()):
        ranks = (int(os.environ[name]) for name in _LOCAL_RANKS if name in os.environ)
        device = f"cuda:{gpus[next(ranks, os.getpid()) % len(gpus)]}"
    return function(task, _native.Where(threads=threads, device=device))


@dataclass(frozen=True)
class Run:
    """The options of a job that change none of its numbers.

    An executor's tasks get one thread each unless `threads` says otherwise. Without one, tasks share
    this process's threads, and fewer run at once if `map_bytes` is large. With `sends_maps`, tasks
    hold their maps, so only a few wait at an executor.
    """

    threads: int | None = None
    device: str | None = None
    executor: Executor | None = None
    output: Path | None = None
    overwrite: bool = False
    map_bytes: int = 0
    sends_maps: bool = False
    journal: Journal = field(default_factory=Journal)

    def __post_init__(self) -> None:
        _native.choose(self.device if self.executor is None else None, self.threads)

    def writing(
        self, output: PathLike | None, overwrite: bool, inputs: Iterable[PathLike]
    ) -> "Run":
        """This run with an output. It fails now, not after the work, if that cannot be written."""
        path = None if output is None else check_output(output, overwrite, inputs)
        return replace(self, output=path, overwrite=overwrite)

    @contextmanager
    def resuming(self, settings: dict[str, Any], *, forever: bool = False) -> Iterator["Run"]:
        """This run with its output's journal, which must be of the same settings."""
        with keeping(self.output, settings, self.overwrite, forever=forever) as journal:
            yield replace(self, journal=journal)

    def _arrivals(
        self, function: Callable[[Task, _native.Where], Result], tasks: Iterable[Task]
    ) -> workers.Arrivals[Result]:
        if self.executor is not None:
            work = partial(_on_a_worker, function, self.threads or 1, self.device)
            window = _IN_FLIGHT_WITH_MAPS if self.sends_maps else _IN_FLIGHT
            return workers.on_executor(self.executor, work, tasks, window)
        total = _native.thread_count(self.threads)
        count = max(min(total, int(_MEMORY_FOR_MAPS // (3 * self.map_bytes + 1))), 1)
        if self.threads is None and _native.gpu_index(self.device) is not None:
            count = min(count, _THREADS_FOR_A_GPU)
        where = _native.Where(threads=total // count, device=self.device)
        return workers.on_threads(lambda task: function(task, where), tasks, count)

    def map(
        self, function: Callable[[Task, _native.Where], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """The results in order. Each task is told which threads and device it may use."""
        return workers.ordered(self._arrivals(function, tasks))

    def map_once(
        self,
        function: Callable[[Task, _native.Where], list[Array]],
        tasks: Iterable[Task],
        key: Callable[[Task], str],
        prepare: Callable[[Iterable[Task]], Iterable[Task]] = iter,
    ) -> Iterator[list[Array]]:
        """Like `map`, for only the tasks whose key the journal lacks, after `prepare` has had them."""
        return self.journal.run(lambda rest: self._arrivals(function, prepare(rest)), tasks, key)
