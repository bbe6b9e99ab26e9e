"""Process-wide settings that make a command quicker. The API leaves its host's process alone."""

import atexit
import ctypes
import gc
import platform


def tune_process() -> None:
    _reuse_freed_memory()
    # Importing torch makes a great many lasting objects. By default the collector walks them
    # over and over, and again at exit: a quarter of a short command's time.
    gc.set_threshold(50_000, 2, 2)
    atexit.register(gc.freeze)


def _reuse_freed_memory() -> None:
    """glibc hands each freed tensor back to the kernel, which must then zero fresh pages for the
    next one: up to a fifth of the time on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)
