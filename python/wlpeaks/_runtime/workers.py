"""Running tasks side by side, with only so many under way at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias, TypeVar, cast

from wlpeaks._runtime import clusters

Task = TypeVar("Task")
Result = TypeVar("Result")

# Each item holds the results that have come since the last one, by the numbers of their tasks.
Arrivals: TypeAlias = Generator[dict[int, Result], None, None]


def _arrived(queue: "SimpleQueue[Future[Result]]", executor: Executor) -> list[Future[Result]]:
    watch = clusters.Watch(executor)
    while True:
        with suppress(Empty):
            return [queue.get(timeout=1), *(queue.get() for _ in range(queue.qsize()))]
        watch.check()


def on_executor(
    executor: Executor, function: Callable[[Task], Result], tasks: Iterable[Task], window: int
) -> Arrivals[Result]:
    """The results as they come. If a task fails, those under way still come before its error."""
    waiting = enumerate(tasks)
    pending: dict[Future[Result], int] = {}
    queue: SimpleQueue[Future[Result]] = SimpleQueue()
    errors: dict[float, Exception] = {}
    is_last = is_cancelled = False
    try:
        while pending or not (is_last or errors):
            if not (is_last or errors) and len(pending) < window and queue.empty():
                try:
                    number, task = next(waiting)
                    future = executor.submit(function, task)
                    pending[future] = number
                    future.add_done_callback(queue.put)
                except StopIteration:
                    is_last = True
                except Exception as error:
                    errors[float("inf")] = error
                continue
            results = {}
            for future in _arrived(queue, executor):
                number = pending.pop(future)
                try:
                    results[number] = future.result()
                except Exception as error:
                    errors[number] = error
            yield results
            if errors and not is_cancelled:
                is_cancelled = True
                for future in [f for f, number in pending.items() if number > min(errors)]:
                    future.cancel()
    finally:
        for future in pending:
            future.cancel()
    if errors:
        raise clusters.explained(errors[min(errors)])


def on_threads(
    function: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Arrivals[Result]:
    if threads == 1:
        yield from ({number: function(task)} for number, task in enumerate(tasks))
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from on_executor(pool, function, tasks, 2 * threads)


def ordered(arrivals: Arrivals[Result]) -> Generator[Result, None, None]:
    early: dict[int, Result] = {}
    number = 0
    with closing(arrivals):
        for results in arrivals:
            early |= results
            while number in early:
                yield early.pop(number)
                number += 1


def prefetched(items: Iterable[Result], depth: int) -> Iterator[Result]:
    """The items, made on another thread up to `depth` ahead of their use."""
    iterator = iter(items)
    end = object()
    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, iterator, end) for _ in range(depth))
        while (item := pending.popleft().result()) is not end:
            pending.append(pool.submit(next, iterator, end))
            yield cast(Result, item)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(
    function: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """Like `map`, on several threads."""
    return ordered(on_threads(function, tasks, threads))
