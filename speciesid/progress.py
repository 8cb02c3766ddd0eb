"""Messages and progress. Both go to the logger "speciesid", which is silent unless asked."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("speciesid")
log.addHandler(logging.NullHandler())

_SECONDS_BETWEEN_LINES = 10
watching: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("watching", default=None)
"""Takes a thread's progress in place of the terminal: a title, the count so far, the total."""


class Terminal(logging.Handler):
    """Shows messages on stderr. While it is installed, a terminal gets progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR or is_main_process():
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    level, propagates = log.level, log.propagate
    log.addHandler(terminal := Terminal())
    log.setLevel(logging.INFO)
    log.propagate = False  # A library may have given the root logger a handler.
    try:
        yield
    finally:
        log.removeHandler(terminal)
        log.setLevel(level)
        log.propagate = propagates


def printable(text: str) -> str:
    """Escape control characters, so that a file name cannot drive the terminal."""
    return "".join(
        char if char.isprintable() or char == "\n" else char.encode("unicode_escape").decode()
        for char in text
    )


def is_main_process() -> bool:
    """False in all but one of the processes that torchrun starts."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


def shows_bars() -> bool:
    asked = log.isEnabledFor(logging.INFO) and any(isinstance(h, Terminal) for h in log.handlers)
    return asked and sys.stderr.isatty() and is_main_process()


def track(items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """Pass `items` through, with a bar or else an occasional message."""
    if watcher := watching.get():
        watcher(title, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            watcher(title, done, total)
        return
    if shows_bars():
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
            log.info(f"{title}: {done}/{total}, {rate:,.1f}/s, {left} left")
