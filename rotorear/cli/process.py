"""Process-wide settings of a command. The API leaves its host's process alone."""

import atexit
import contextlib
import ctypes
import gc
import platform
import signal
import sys
import threading
from collections.abc import Iterator


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.code = 128 + number


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """By default these signals end Python at once, which leaves staging files behind."""

    def interrupt(number: int, _: object) -> None:
        raise Terminated(number)

    with contextlib.ExitStack() as undo:
        for number in (s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")):
            default = signal.getsignal(number) == signal.SIG_DFL  # not so under nohup
            if default and threading.current_thread() is threading.main_thread():
                undo.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def tune_process() -> None:
    _reuse_freed_memory()
    # Importing torch makes a great many lasting objects. By default the collector walks them
    # over and over, and again at exit: a quarter of a short command's time.
    gc.set_threshold(50_000, 2, 2)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which training loads. It prints each object left as a leak
        gc.freeze()


def _reuse_freed_memory() -> None:
    """glibc hands each freed tensor back to the kernel, which must then zero fresh pages for the
    next one: up to a fifth of the time on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)
