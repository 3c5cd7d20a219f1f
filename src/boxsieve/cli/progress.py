"""A progress bar on standard error, or lines of progress where that is no terminal."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from typing import TypeVar

Item = TypeVar("Item")

_SECONDS_A_LINE = 10


@contextmanager
def progress(
    description: str, total: float | None = None, *, logged: bool = False
) -> Iterator[Callable[..., None]]:
    """Show a bar while the block runs, and give ``advance(steps=1)``. Without a total it pulses.

    Where output is redirected, a ``logged`` job prints a line now and then, and others nothing.
    """
    if not sys.stderr.isatty():
        yield _line_printer(description, total) if logged and total else lambda steps=1: None
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn() if total is None else bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # output that is piped stays on standard output
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps=1: bar.advance(task, steps)


@contextmanager
def jobs() -> Iterator[Callable[[str, int, int], None]]:
    """Give ``show(job, done, total)``, which keeps one bar for the job that is running."""
    with ExitStack() as stack:
        present, shown = None, 0
        advance: Callable[..., None]

        def show(job: str, done: int, total: int) -> None:
            nonlocal present, shown, advance
            if (job, total) != present or done < shown:
                stack.close()
                bar = progress(job, total or None, logged=job.startswith("Running"))
                present, shown, advance = (job, total), 0, stack.enter_context(bar)
            advance(done - shown)
            shown = done

        yield show


def _line_printer(description: str, total: float) -> Callable[..., None]:
    began = printed = time.monotonic()
    done = 0

    def advance(steps: int = 1) -> None:
        nonlocal done, printed
        done += steps
        if (now := time.monotonic()) - printed >= _SECONDS_A_LINE and 0 < done < total:
            printed = now
            minutes, seconds = divmod(round((now - began) * (total - done) / done), 60)
            print(
                f"{description}: {done:,}/{total:,}, {minutes}:{seconds:02} left", file=sys.stderr
            )

    return advance


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items under a progress bar."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance()
