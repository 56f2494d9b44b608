"""Progress of long work. The library reports it; the command line or a notebook shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("progress_display", default=None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send all progress inside the block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def task(description: str, total: int) -> Iterator[Advance]:
    """Announce `total` units of work; call what is yielded with the units just finished.

    Open the task on the calling thread. Any thread may advance it.
    """
    display = _display.get()
    if display is None:
        yield lambda _done: None
    else:
        with display(description, total) as advance:
            yield advance
