"""Starting processes, reading their clocks, and leaving none behind."""

import ctypes
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import psutil

QUIET = 0.03
"""The share of a core below which a process counts as idle."""


@contextmanager
def running(command, env, **pipes):
    """It gets its own session, so that Ctrl-C reaches only us and we can still find its descendants."""
    with tempfile.TemporaryFile() as errors:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors} | pipes
        process = psutil.Popen(list(map(str, command)), env=env, cwd=env["HOME"], start_new_session=True, **pipes)
        try:
            yield process
        except Exception:
            errors.seek(0)
            sys.stderr.write(errors.read()[-2000:].decode(errors="replace"))
            raise
        finally:
            _stop(process)


def _stop(process):
    family = [process, *_descendants(process)]
    try:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            process.terminate()
            process.wait(30)
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def _descendants(process):
    try:
        return process.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def cpu_seconds(process):
    """Of all its threads. Linux has a clock that counts nanoseconds, where psutil's figure moves in steps of 10 ms."""
    clock = ctypes.c_int()
    if sys.platform == "linux" and ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0:
        return time.clock_gettime(clock.value)
    return sum(process.cpu_times()[:2])


def family_cpu_seconds(process):
    """With its workers, living or ended."""
    total = 0
    for member in (process, *_descendants(process)):
        with suppress(psutil.NoSuchProcess, OSError):
            total += cpu_seconds(member) + sum(member.cpu_times()[2:4])
    return total


def family_memory(process):
    return sum(member.memory_info().rss for member in (process, *_descendants(process)))


def settle(*processes, window=0.5, patience=600):
    """Wait for background work, such as indexing, to end."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        before = list(map(family_cpu_seconds, processes))
        time.sleep(window)
        if all(family_cpu_seconds(each) - was < QUIET * window for each, was in zip(processes, before, strict=True)):
            return
    raise TimeoutError(f"A server was still busy after {patience} s.")
