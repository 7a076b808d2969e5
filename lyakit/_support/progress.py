"""Progress of long work, on standard error."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 20.0


def progress_of(items: Iterable[Item], total: int, label: str, show: bool) -> Iterator[Item]:
    """Yield `items` under a bar or, in a log file, with a line now and then."""
    if not show:
        yield from items
        return
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True, highlight=False, markup=False)
    if console.is_terminal:
        yield from track(items, label, total=total, console=console, transient=True)
    else:
        start = reported = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            if now - reported > SECONDS_BETWEEN_LINES and done < total:
                left = timedelta(seconds=round((now - start) * (total - done) / done))
                console.print(f"{label}: {done} of {total}, {left} left")
                reported = now
