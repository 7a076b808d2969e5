"""Work in other processes: spawned here by default, or those of a Dask cluster."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import lyakit
from lyakit._support.collector import collect_seldom
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import available_cores, check_workers, single_threaded
from lyakit.registry import Part, installed

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
TASKS_PER_WORKER = 3
"""So many tasks are submitted at once: enough to keep each worker busy, and few enough to bound the
memory."""
CONNECT_SECONDS = 10
WAIT_SECONDS = 2.0
"""While no task ends, the workers are counted so often."""
NO_WORKERS = "The cluster at {} has no workers. Waiting for one to join; Ctrl-C stops the run."


@dataclass(frozen=True)
class Cluster:
    """Where work runs: in so many local `workers` (by default, one a core), or on a `scheduler`."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler:
            raise LyakitError("Give the number of workers or a scheduler, not both.")
        check_workers(self.workers)

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """The outcome of `function` for each item, in the items' order."""
        early: dict[int, Outcome] = {}
        due = 0
        work = partial(_without_number, function)
        with closing(self.as_completed(work, enumerate(items))) as finished:
            for (number, _), outcome in finished:
                early[number] = outcome
                while due in early:
                    yield early.pop(due)
                    due += 1

    def as_completed(
        self,
        function: Callable[[Item], Outcome],
        items: Iterable[Item],
        if_it_crashes: Callable[[Item], Outcome] | None = None,
    ) -> Generator[tuple[Item, Outcome], None, None]:
        """Each item with its outcome, as they finish. The work of a killed process is done again.

        `if_it_crashes` gives the outcome of an item that kills every process that takes it.
        """
        remaining = iter(items)
        registered_by_hand = [part for part in installed().parts if not part.installed]
        task = _Task(function, registered_by_hand, lyakit.__version__)
        first = list(islice(remaining, 1))
        remaining = chain(first, remaining)
        if not first or self.workers == 1:
            yield from ((item, task(item)) for item in remaining)
            return
        while True:
            lost = yield from self._until_broken(task, remaining)
            if not lost:
                return
            for item in lost:
                if (yield from self._until_broken(task, iter([item]))):
                    if if_it_crashes is None:
                        raise LyakitError("A worker died twice on one task. Is memory short?")
                    yield item, if_it_crashes(item)

    def _until_broken(
        self, task: Callable[[Item], Outcome], items: Iterator[Item]
    ) -> Generator[tuple[Item, Outcome], None, list[Item]]:
        """Yield items with their outcomes until a process dies, and return the items that were
        lost."""
        with self._executor() as (executor, slots, crashes):
            pending: dict[Future[Outcome], Item] = {}
            lost: list[Item] = []
            count = 1
            while True:
                had_workers, count = count > 0, slots()
                if had_workers and not count:
                    print(NO_WORKERS.format(self.scheduler), file=sys.stderr)
                room = 0 if lost else max(TASKS_PER_WORKER * max(count, 1) - len(pending), 0)
                for item in islice(items, room):
                    try:
                        pending[executor.submit(task, item)] = item
                    except BrokenExecutor:
                        lost.append(item)
                if not pending:
                    return lost
                for future in wait(pending, WAIT_SECONDS, FIRST_COMPLETED).done:
                    item = pending.pop(future)
                    if future.cancelled():
                        raise LyakitError(f"The scheduler {self.scheduler} has gone.")
                    if isinstance(future.exception(), crashes):
                        lost.append(item)
                    else:
                        yield item, future.result()

    @contextmanager
    def _executor(self) -> Iterator[tuple[Executor, Callable[[], int], type[Exception]]]:
        """An executor, a count of its workers, and what it raises if one dies."""
        if self.scheduler:
            with _connect(self.scheduler) as client:
                from distributed import KilledWorker

                yield client.get_executor(pure=False), lambda: _threads(client), KilledWorker
            return
        # Unlike multiprocessing's, these processes do not run the user's script again.
        from loky import ProcessPoolExecutor

        count = self.workers or available_cores()
        pool = ProcessPoolExecutor(
            count, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_THREAD
        )
        try:
            yield pool, lambda: count, BrokenExecutor
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _without_number(function: Callable[[Item], Outcome], numbered: tuple[int, Item]) -> Outcome:
    return function(numbered[1])


@dataclass(frozen=True)
class _Task:
    """`function`, with the plugins that were registered by hand."""

    function: Callable[[Any], Any]
    parts: list[Part]
    version: str

    def __call__(self, item: Any) -> Any:
        if self.version != lyakit.__version__:
            raise LyakitError(f"A worker has lyakit {lyakit.__version__}, not {self.version}.")
        registry = installed()
        registry.parts = [part for part in registry.parts if part.installed] + self.parts
        with single_threaded():
            return self.function(item)


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TimeoutError) as error:
        raise LyakitError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    if max(client.nthreads().values(), default=1) > 1:
        client.close()
        raise LyakitError("Start Dask's workers with --nthreads 1: netCDF is not thread-safe.")
    return client


def _threads(client: Any) -> int:
    try:
        return len(client.nthreads())
    except OSError:
        raise LyakitError("The Dask scheduler has gone.") from None


def _start_worker(parent: int) -> None:
    """Prepare a worker, which must not outlive a `parent` that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
