"""Real processes for benchmarks and tests: their cost, a Dask cluster on loopback, and a kill."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

LOOPBACK = "127.0.0.1"
PATIENCE, LOOK_EVERY = 120, 0.5


class Cost(NamedTuple):
    """Wall-clock seconds, and the peak resident memory of the largest process and of all."""

    seconds: float
    megabytes: float
    total_megabytes: float


def measured(command, allowed=(0,)):
    start, largest, total = time.perf_counter(), 0, 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [p.memory_info().rss for p in (process, *process.children(recursive=True))]
                largest, total = max(largest, *sizes), max(total, sum(sizes))
            # Looking costs CPU time, so look seldom, but notice the end at once.
            with suppress(psutil.TimeoutExpired):
                process.wait(LOOK_EVERY)
    if process.returncode not in allowed:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, largest / 1e6, total / 1e6)


@contextmanager
def dask_cluster(count):
    """The address of a scheduler, and the processes of its workers."""
    from distributed import Client

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(role, *arguments):
            common = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
            command = [sys.executable, "-m", "dask", role, *common, *arguments]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        about = folder / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", about)
        _wait_for(lambda: about.exists() and about.read_text().endswith("}"), scheduler)
        address = json.loads(about.read_text())["address"]
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", folder]
        workers = [start("worker", address, *options) for _ in range(count)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(count, PATIENCE)
        yield address, workers


def killed_midway(command, folder, size):
    """Run a batch, and kill it once its journal has so many bytes."""
    journal = folder / "journal.sqlite"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            _wait_for(lambda: journal.exists() and journal.stat().st_size > size, process)
        finally:
            process.kill()


def _wait_for(condition, process):
    end = time.monotonic() + PATIENCE
    while not condition():
        if process.poll() is not None or time.monotonic() > end:
            raise RuntimeError(f"{process.args} ended, or made no progress.")
        time.sleep(0.02)
