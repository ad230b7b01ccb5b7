"""Ctrl-C during start-up, when there is no work to save and a traceback would only alarm."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


def disable_keyboard_interrupt() -> None:
    """Let SIGINT end the process at once. A process that ignores SIGINT goes on ignoring it."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def enable_keyboard_interrupt() -> None:
    """Undo `disable_keyboard_interrupt`."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Within the block, SIGINT ends the process without a traceback."""
    disable_keyboard_interrupt()
    try:
        yield
    finally:
        enable_keyboard_interrupt()
