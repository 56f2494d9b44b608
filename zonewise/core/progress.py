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
        yield _unseen
    else:
        with display(description, total) as advance:
            yield _Local(advance)


def _unseen(_done: int) -> None:
    """Progress that nobody watches."""


class _Local:
    """An `Advance` whose copy in another process does nothing."""

    def __init__(self, advance: Advance = _unseen) -> None:
        self._advance = advance

    def __call__(self, done: int) -> None:
        self._advance(done)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Local, ()
