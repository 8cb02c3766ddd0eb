"""Messages and progress. All of it goes to stderr, so that stdout holds only results."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10


def printable(text: str) -> str:
    """Escape control characters, so that a file name cannot drive the terminal."""
    return "".join(
        char if char.isprintable() or char == "\n" else char.encode("unicode_escape").decode()
        for char in text
    )


def is_main_process() -> bool:
    """False in all but one of the processes that torchrun starts."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


def say(message: str, always: bool = False) -> None:
    if always or is_main_process():
        print(printable(message), file=sys.stderr, flush=True)


def track(items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """Pass `items` through, with a bar on a terminal and an occasional line in a log."""
    if sys.stderr.isatty() and is_main_process():
        from rich import progress
        from rich.console import Console

        class Rate(progress.ProgressColumn):
            def render(self, task: progress.Task) -> str:
                return f"{task.speed:,.1f}/s" if task.speed else ""

        with progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.MofNCompleteColumn(),
            Rate(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        ) as bar:
            yield from bar.track(items, total=total, description=title)
        return
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            rate = done / (last - start)
            left = timedelta(seconds=round((total - done) / rate))
            say(f"{title}: {done}/{total}, {rate:,.1f}/s, {left} left")
